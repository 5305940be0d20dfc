# Every kind of study, cut small, on simulated vehicles.
studies: [pose, clutter, contrast, ood]
title: The demo, on simulated vehicles
seeds: 1

simulation:
  size_px: 80
  mstar_classes: [alpha, bravo, charlie, delta]
  mstar_chips: {15: 96, 17: 48}
  sample_chips: {echo: [24, 16], foxtrot: [24, 16], golf: [24, 16], hotel: [24, 16]}

datasets:
  mstar_raw: {path: mstar_raw, format: phoenix}
  clutter_classes: {path: mstar_jpeg, format: image, masks: sarbake}
  clutter_scenes: {path: mstar_clutter, format: scenes, size_px: 80}
  sample: {path: sample/mat_files, format: array}
  sample_unregistered: {path: sample/mat_files/real, format: array, depressions: [17], unregistered: true}
  outliers_1: {path: ships, format: image, size_px: 64, boxes: largest}

chipsets:
  pose_test:
    from: mstar_raw
    steps: [{select: {depressions: [15]}}]
  pose_train:
    from: mstar_raw
    steps: [{select: {depressions: [17]}}]
  mstar_r:
    from: pose_train
    steps: [{select: {per_class: 12}}]
  pose_sector:
    from: pose_train
    steps: [{select: {azimuths: [0, 90]}}]
  masks_scored: {from: clutter_test, steps: []}
  sample_synthetic:
    from: sample
    steps: [{select: {domain: synthetic, depressions: [14, 15, 16]}}]
  sample_train:
    from: sample
    steps: [{select: {domain: measured, depressions: [14, 15, 16]}}]
  sample_test:
    from: sample
    steps: [{select: {domain: measured, depressions: [17]}}]
  sample_test_unregistered: {from: sample_unregistered}
  display_17: null
  display_30: null
  balanced_17: null
  balanced_30: null

recipes:
  paper: {epochs: 12, batch_size: 32, crop_px: 48, precision: auto}
  ood: {epochs: 20, batch_size: 32, crop_px: 48, noise: 0.1, dropout: 0.1, attack_steps: 2, epsilon: 4, precision: auto}

experiments:
  pose:
    # From 12 chips per class, the variance of SMPL exceeds the effect: see docs/demo.md.
    models: [compact]
    objectives: [lsm]
    seeds: 3
    overrides: {batch_size: 64, learning_rate: 2.0e-3, schedule: one_cycle, crop_px: 40}
  pose_fidelity:
    fidelity: {chips: pose_sector, offsets_deg: [1, 2, 6]}
  clutter:
    note: ""
    models: [compact]
    overrides: {epochs: 25, learning_rate: 4.0e-3}
    train_sets: {transfer_x2: null, transfer_long: null, transfer_auto: null, background: null, outline: null}
    test_sets: {background: null, outline: null}
  brightness: null
  contrast:
    note: original_long trains for as many steps as the three levels.
    models: [smpl]
    objectives: [lsm]
    overrides:
      smpl: {epochs: 20, noise: 0.05, dropout: 0.1}
    train_sets:
      original_k0: null
      original_k0.05: null
      original_long_k0.05: null
      contrast_k0.05: null
      original_k0.1: null
      original_long_k0.1: null
      contrast_k0.1: null
    details: [contrast_k0]
  ood:
    models: [compact]
    objectives: [ce, advoe]
    holdouts: [hotel]
    train_sets:
      measured: {chips: sample_train, outliers: outliers_1}
    ood_sets: {mstar_o: pose_test, mstar_p: null}
    galleries:
      outliers_and_ood_sets:
        rows: {MSTAR-O: pose_test, MSTAR-P: null}
  ood_clutter: null
