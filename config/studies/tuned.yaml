# Our default recipe on the paper's chips and test sets. It needs the chip sets of all the other studies.
chipsets:
  approx_five: {from: approx_sample, steps: &five [{select: {classes: [m1, m2, m35, m548, m60]}}]}
  sample_five_test: {from: sample_test, steps: *five}
  sample_five_test_unregistered: {from: sample_test_unregistered, steps: *five}

experiments:
  pose_tuned:
    title: Our recipe on Table 3's chips
    train_sets: {tuned: mstar_r}
    test_sets: {measured: pose_test}
  clutter_tuned:
    title: Our recipe on Table 4's chips, with no clutter pool
    train_sets: {tuned: clutter_train}
    test_sets: {original: clutter_test, transfer: test_moved, transfer_auto: test_moved_auto}
  contrast_approx:
    title: Our recipe from a second simulator, Approx-SAMPLE
    note: The settings of `tuned` were chosen on these training chips, against the measured 14° to 16° chips.
    train_sets:
      default: approx_five
      tuned: {chips: approx_five, overrides: {simulated: true}}
    test_sets: {measured: sample_five_test, unregistered: sample_five_test_unregistered}
  ood_tuned:
    train_sets:
      mstar:
        chips: mstar_17
        seeds: 1
        test_sets: [mstar]
        holdouts: [{all_of_size: 1, among: [2s1, bmp2, brdm2, btr60, btr70, d7, t62, t72, zil131, zsu23]}]
    test_sets: {mstar: mstar_15}
    plots:
      mstar: {x: holdout, hue: detector, where: {train_set: mstar}}
  ood_clutter_tuned:
    title: Our recipe and detector on Table 7's chips, with no clutter pool and no outliers
    holdouts: [m1, [m35, m548], [m1, m35, m548]]
    train_sets: {tuned: sample_train}
    test_sets: {original: sample_test, transfer: sample_test_moved, transfer_all: sample_test_all_moved}
  ablation:
    title: Our recipe, less one part at a time
    note: Each training has half of the recipe's epochs.
    overrides: {epochs: 20}
    budget: {all: {seeds: 1}}
    models: [compact, compact_deep]
    train_sets:
      ten:
        <<: &ten {chips: mstar_17, test_sets: [soc, moved, at_30, variants], models: compact}
        ablate:
          {deep: false, fresh.depression_share: 0, fresh.swap_share: 0, fresh.terrain_share: 0, fresh.speckle_share: 0}
      five: {<<: *ten, per_class: 5, test_sets: soc, ablate: {fresh.mirror_share: 0, fresh.turn_deg: 0, fresh.gain_db: 0}}
      five_deep: {<<: *ten, per_class: 5, test_sets: soc, models: compact_deep}
      pose: {<<: *ten, chips: mstar_r, test_sets: pose, ablate: {fresh.pose_deg: 0}}
      simulated:
        <<: *ten
        chips: sample_synthetic
        test_sets: [sample, unregistered]
        overrides: {simulated: true}
        ablate: {simulated: false}
    test_sets:
      soc: mstar_15
      moved: soc_moved
      at_30: three_30
      variants: eoc3_test
      pose: pose_test
      sample: sample_test
      unregistered: sample_test_unregistered
