# Section 4.3. A preset supplies `sample_synthetic`, and the measured `sample_train`, `sample_test` and
# `sample_test_unregistered`.
chipsets:
  synthetic_levels:
    from: sample_synthetic
    steps: [{contrast: {gammas: &levels [1, 0.7, 0.5]}}]
  measured_levels:
    from: sample_train
    steps: [{contrast: {gammas: *levels}}]
  synthetic_middle:
    from: sample_synthetic
    steps: [{contrast: {gammas: [0.7]}}]
  synthetic_flat:
    from: sample_synthetic
    steps: [{contrast: {gammas: [0.5]}}]

experiments:
  contrast:
    title: Contrast levels, synthetic to measured (Table 6)
    note: >-
      k is the measured fraction K. The controls original_long train for as many steps as the three levels.
      SAMPLE's measured chips were registered to their synthetic twins; unregistered has the same chips as measured.
    published: table6
    recipe: paper
    models: [smpl, aconvnet, heiligers, resnet18]
    objectives: [ce, mixup, cosine, at, lsm]
    ensemble: true
    controls:
      contrast_k0.05: [original_k0.05, original_long_k0.05]
      contrast_k0.1: [original_k0.1, original_long_k0.1]
    overrides:
      smpl: &light {noise: 0.3, dropout: 0.3, label_smoothing: 0.08}
      aconvnet: *light
      resnet18: &heavy {noise: 0.4, dropout: 0.4, label_smoothing: 0.1}
      heiligers: *heavy
    train_sets:
      # The ensemble of five losses is the earlier work's, at K = 0 and without contrast levels.
      original_k0: {chips: sample_synthetic}
      original_long_k0: {chips: sample_synthetic, steps_like: contrast_k0, objectives: [lsm]}
      contrast_k0: {chips: synthetic_levels, objectives: [lsm]}
      original_k0.05: &original {chips: sample_synthetic, measured: sample_train, measured_fraction: 0.05, objectives: [lsm]}
      original_long_k0.05: {<<: *original, steps_like: contrast_k0}
      contrast_k0.05: &contrast {chips: synthetic_levels, measured: measured_levels, measured_fraction: 0.05, objectives: [lsm]}
      original_k0.1: {<<: *original, measured_fraction: 0.1}
      original_long_k0.1: {<<: *original, measured_fraction: 0.1, steps_like: contrast_k0}
      contrast_k0.1: {<<: *contrast, measured_fraction: 0.1}
    test_sets:
      measured: sample_test
      unregistered: sample_test_unregistered
    details: [original_k0, contrast_k0]
    galleries:
      measured_and_synthetic:
        columns: 10
        rows: {measured: sample_train, synthetic: sample_synthetic}
      contrast_levels:
        columns: 5
        rows: {gamma 1: sample_synthetic, gamma 0.7: synthetic_middle, gamma 0.5: synthetic_flat}
