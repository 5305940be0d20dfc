# Measures the choices that the paper leaves open in Table 3:
#   saraug run pose_choices --configfile benchmarks/departures.yaml
preset: subset

chipsets:
  # 17° chips at a quarter, a half and three quarters of each azimuth gap in MSTAR-R, so that no test chip is scored.
  gaps_1: {from: pose_train, steps: [{select: {per_class: &counts {2s1: 32, bmp2: 24, btr70: 24, t72: 24, zsu23: 32}, azimuth_phase: 0.25}}]}
  gaps_2: {from: pose_train, steps: [{select: {per_class: *counts, azimuth_phase: 0.5}}]}
  gaps_3: {from: pose_train, steps: [{select: {per_class: *counts, azimuth_phase: 0.75}}]}
  pose_validation: {from: [gaps_1, gaps_2, gaps_3]}
  aug2_complex:
    from: mstar_r
    steps:
      - poses: &aug2
          azimuth_offsets: [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]
          shifts: [[0, 0], [0, 0.15], [0.15, 0], [0.15, 0.15]]
          keep: 14
  aug2_decibel: {from: aug2_complex, steps: [{render: {mode: decibel}}]}
  aug2_linear: {from: aug2_complex, steps: [{render: {mode: linear, clip_percentile: 99}}]}
  aug2_model_alone: {from: mstar_r, steps: [{poses: {<<: *aug2, rotation_share: 0}}, render]}
  aug2_four_directions:
    from: mstar_r
    steps: [{poses: {<<: *aug2, shifts: [[-0.15, 0], [0.15, 0], [0, -0.15], [0, 0.15]]}}, render]

experiments:
  pose_choices:
    title: SMPL on Aug2, under other readings of the paper
    recipe: paper
    models: [smpl]
    train_sets:
      aug2: aug2
      dropout: {chips: aug2, overrides: {dropout: 0.3}}
      noise_and_dropout: {chips: aug2, overrides: {noise: 0.3, dropout: 0.3}}
      decibel: aug2_decibel
      linear: aug2_linear
      model_alone: aug2_model_alone
      four_directions: aug2_four_directions
    test_sets: {validation: pose_validation}
