# The hold-outs and training sets of Section 4.4. It needs ood.yaml, and the chip sets of the other studies.
chipsets:
  # Table 7. SAMPLE has no masks, so its chips are cut with automatic ones.
  sample_train_cut:
    from: sample_train
    steps: [{select: {classes: &five [2s1, bmp2, btr70, t72, zsu23]}}, render, segment]
  sample_train_moved:
    from: sample_train_cut
    steps: [{transfer: {pool: train_pool, copies: 3}}, {select: {per_class: 100}}]
  sample_train_moved_x2:
    from: sample_train_cut
    steps: [{transfer: {pool: train_pool, copies: 5}}, {select: {per_class: 200}}]
  sample_and_moved:
    from: [sample_train, sample_train_moved]
  sample_and_moved_x2:
    from: [sample_train, sample_train_moved_x2]
  sample_test_five_moved:
    from: sample_test
    steps: [{select: {classes: *five}}, render, segment, {transfer: {pool: test_pool}}]
  sample_test_rest:
    from: sample_test
    steps: [{select: {without_classes: *five}}]
  sample_test_moved:
    from: [sample_test_five_moved, sample_test_rest]
  sample_test_all_moved:
    from: sample_test
    steps: [render, segment, {transfer: {pool: test_pool}}]

experiments:
  ood:
    note: k is the measured fraction K. Outlier set 2 overlaps MSTAR-O and MSTAR-P, so it is scored on hold-outs only.
    # Figure 9's softmax and ODIN baselines are trained with `ce`. `compact` is the network that two cores can afford.
    models: &networks [resnet18, compact]
    objectives: [ce, advoe]
    budget:
      ce: &figure9 {train_sets: [contrast_k0.1, triples_k0.1]}
      compact: *figure9
    test_sets:
      unregistered: sample_test_unregistered
    # The paper names three of its ten triples, and none of its pairs but M35 + M548.
    holdouts:
      - [m1, m35, m548]
      - [m2, m35, m548]
      - [m35, m548, m60]
      - [2s1, bmp2, btr70]
      - [bmp2, btr70, m1]
      - [btr70, m1, m2]
      - [m1, m2, m35]
      - [m548, m60, t72]
      - [m60, t72, zsu23]
      - [2s1, t72, zsu23]
    train_sets:
      contrast_k0.1:
        <<: &contrast {chips: synthetic_levels, measured: measured_levels, outliers: outliers_1}
        measured_fraction: 0.1
        holdouts: &singles [{all_of_size: 1, among: [2s1, bmp2, btr70, m1, m2, m35, m548, m60, t72, zsu23]}]
      oe2_k0.1: {<<: *contrast, measured_fraction: 0.1, outliers: outliers_2, holdouts: *singles, ood_sets: []}
      pairs_k0.1:
        <<: *contrast
        measured_fraction: 0.1
        holdouts:
          - [2s1, bmp2]
          - [bmp2, btr70]
          - [btr70, m1]
          - [m1, m2]
          - [m2, m35]
          - [m35, m548]
          - [m548, m60]
          - [m60, t72]
          - [t72, zsu23]
          - [2s1, zsu23]
      triples_k0: {<<: *contrast, measured_fraction: 0}
      triples_k0.1: {<<: *contrast, measured_fraction: 0.1}
      triples_k0.5: {<<: *contrast, measured_fraction: 0.5}
      triples_k1: {<<: *contrast, measured_fraction: 1}
      original_k0: {<<: &original {chips: sample_synthetic, measured: sample_train, outliers: outliers_1}}
      original_k0.1: {<<: *original, measured_fraction: 0.1}
      original_k0.5: {<<: *original, measured_fraction: 0.5}
      original_k1: {<<: *original, measured_fraction: 1}
    details: [contrast_k0.1]
    plots:
      objectives: null
      detectors_j1: {where: {train_set: contrast_k0.1}}
      detectors_j3: {x: ood_set, hue: detector, where: {train_set: triples_k0.1, objective: advoe, test_set: measured}}
      each_holdout:
        hue: train_set
        where: {train_set: [contrast_k0.1, oe2_k0.1], detector: mahalanobis}
      pairs: {x: holdout, hue: detector, where: {train_set: pairs_k0.1, test_set: measured, ood_set: holdout}}
      triples: {x: holdout, hue: detector, where: {train_set: triples_k0.1, objective: advoe, test_set: measured, ood_set: holdout}}
      measured_fraction:
        x: train_set
        hue: holdout
        holdout_size: 3
        where: {objective: advoe, detector: mahalanobis, test_set: measured, ood_set: holdout}
  ood_clutter:
    models: *networks
    holdouts: [m1, [m35, m548], [m1, m35, m548]]
    train_sets:
      original: {chips: sample_train}
      transfer: {chips: sample_and_moved}
      transfer_x2: {chips: sample_and_moved_x2}
    test_sets:
      original: sample_test
      transfer: sample_test_moved
      transfer_all: sample_test_all_moved
