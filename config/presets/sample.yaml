# The studies that need only SAMPLE, which is downloaded if `data_dir` lacks it.
studies: [contrast, sample_data, ood, sample_tuned]
seeds: 10

experiments:
  ood:
    title: OOD detection on held-out classes, without outlier exposure (Figure 9's baselines)
    objectives: [ce]
    holdouts: [{all_of_size: 1, among: [2s1, bmp2, btr70, m1, m2, m35, m548, m60, t72, zsu23]}]
    train_sets:
      contrast_k0.1: {chips: synthetic_levels, measured: measured_levels, measured_fraction: 0.1}
    test_sets:
      unregistered: sample_test_unregistered
    ood_sets: null
    plots:
      detectors_j1: {where: {objective: ce}}
      each_holdout: {where: {objective: ce}}
      objectives: null
    galleries: null
  ood_clutter: null
