# Section 4.1. A preset supplies `pose_train`, `pose_test` and `mstar_r`.
chipsets:
  aug1:
    from: mstar_r
    steps:
      - poses:
          azimuth_offsets: &near [-1, -0.75, -0.5, -0.25, 0, 0.25, 0.5, 0.75, 1]
          shifts: &shifts [[0, 0], [0, 0.15], [0.15, 0], [0.15, 0.15]]
          keep: 8
      - render: {mode: qpm}
  aug2:
    from: mstar_r
    steps:
      - poses: {azimuth_offsets: *near, shifts: *shifts, keep: 14}
      - render: {mode: qpm}
  mstar_r_shifted:
    from: mstar_r
    steps:
      - rotate: {azimuth_offsets: [0], shifts: *shifts}
      - render: {mode: qpm}
  mstar_r_rotated:
    from: mstar_r
    steps:
      - rotate: {azimuth_offsets: *near, shifts: *shifts, keep: 14}
      - render: {mode: qpm}

experiments:
  pose:
    title: Pose synthesis (Table 3)
    note: >-
      The controls measured_long, shifts and rotation train for as many steps as aug2.
    published: table3
    recipe: paper
    models: [smpl, aconvnet, resnet18]
    objectives: [lsm, at]
    train_sets:
      measured: mstar_r
      aug1: aug1
      aug2: aug2
      measured_long: {chips: mstar_r, steps_like: aug2}
      shifts: {chips: mstar_r_shifted, steps_like: aug2}
      rotation: {chips: mstar_r_rotated, steps_like: aug2}
    test_sets:
      measured: pose_test
    details: [aug2]
  pose_fidelity:
    title: Pose fidelity (Figure 4)
    note: >-
      Correlation with the chip measured at that azimuth. model_alone mixes in no rotation. Bilinear rotation
      blurs the speckle, which this score rewards.
    fidelity: {chips: pose_test}
