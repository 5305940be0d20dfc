# A part of the grids of `paper`, sized for two cores. The data and all other settings are the same.
studies: [public_data, pose, clutter, contrast, sample_data, ood, ood_grids, standard, sample_tuned, tuned, unlabelled]

experiments:
  pose:
    models: [smpl, aconvnet]
    objectives: [lsm]
    budget:
      aconvnet: {train_sets: [measured, aug1, aug2]}
  clutter:
    budget:
      aconvnet: {train_sets: &table4 [original, transfer, transfer_x2]}
      heiligers: {train_sets: *table4}
      resnet18: {train_sets: *table4, seeds: 1}
  brightness:
    budget:
      all: {seeds: 1}
  contrast:
    objectives: [lsm]
    budget:
      smpl:
        train_sets: [original_k0, original_long_k0, contrast_k0, original_k0.05, contrast_k0.05, original_k0.1, contrast_k0.1]
      aconvnet:
        train_sets: [original_k0, contrast_k0, original_k0.05, contrast_k0.05, original_k0.1, contrast_k0.1]
      heiligers: &k0 {seeds: 1, train_sets: [original_k0, contrast_k0]}
      resnet18: *k0
  ood:
    models: [compact]
    budget:
      all: {seeds: 1}
      advoe: {holdouts: [m1, m548, [m1, m35, m548]]}
  ood_clutter:
    models: [compact]
    budget:
      all: {seeds: 1}
