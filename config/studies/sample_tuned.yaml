# Our default recipe on SAMPLE. It needs sample_data.yaml.
experiments:
  contrast_tuned:
    title: Our recipe, synthetic to measured
    note: >-
      k is the measured fraction K. `tuned` has `simulated: true`, whose settings were chosen on Approx-SAMPLE and five
      classes of the measured 14° to 16° chips. `unregistered` has the test chips as measured.
    train_sets:
      default_k0: {chips: sample_synthetic}
      default_k0.1: {chips: sample_synthetic, measured: sample_train, measured_fraction: 0.1}
      tuned: {chips: sample_synthetic, overrides: {simulated: true}}
    test_sets: {measured: sample_test, unregistered: sample_test_unregistered}
    details: [default_k0]
  ood_tuned:
    title: Our recipe and detector, each class held out in turn
    train_sets:
      sample:
        chips: sample_train
        test_sets: [sample]
        holdouts: [{all_of_size: 1, among: [2s1, bmp2, btr70, m1, m2, m35, m548, m60, t72, zsu23]}]
    test_sets: {sample: sample_test}
    plots:
      sample: {x: holdout, hue: detector, where: {train_set: sample}}
