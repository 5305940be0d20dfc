# Section 4.4. A preset supplies `outliers_1`, `mstar_o`, `mstar_p`, the hold-outs and the training sets.
recipes:
  ood: {noise: 0.3, dropout: 0.3, epsilon: 8, outlier_weight: 0.5, precision: float32}

experiments:
  ood:
    title: OOD detection (Figures 9 to 13)
    recipe: ood
    models: [resnet18]
    objectives: [advoe]
    detectors: &detectors [softmax, odin, mahalanobis, energy, knn, nearest_view, combined]
    test_sets:
      measured: sample_test
      attacked: {chips: sample_test, attack_epsilon: 8}
    ood_sets: {mstar_o: mstar_o, mstar_p: mstar_p}
    plots:
      detectors_j1: {x: ood_set, hue: detector, holdout_size: 1, where: {objective: advoe, test_set: measured}}
      each_holdout: {x: holdout, hue: detector, where: {objective: advoe, test_set: measured, ood_set: holdout}}
      objectives: {x: test_set, hue: objective, where: {detector: softmax, ood_set: holdout}}
    galleries:
      outliers_and_ood_sets:
        rows: {known: sample_test, outliers: outliers_1, MSTAR-O: mstar_o, MSTAR-P: mstar_p}
  ood_clutter:
    title: OOD detection under moved clutter (Table 7)
    note: In the test set transfer the held-out chips keep their grass, as published; in transfer_all they do not.
    published: table7
    recipe: ood
    models: [resnet18]
    objectives: [advoe]
    detectors: *detectors
    train_sets:
      original: {outliers: outliers_1}
      transfer: {outliers: outliers_1, test_sets: &moved [transfer, transfer_all]}
      transfer_x2: {outliers: outliers_1, test_sets: *moved}
    plots:
      moved_clutter: {x: train_set, hue: test_set, where: {detector: mahalanobis}}
