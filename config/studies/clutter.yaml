# Sections 1 and 4.2. A preset supplies `clutter_classes` (with masks), `clutter_scenes`, `mstar_masked`,
# `brightness_display` and `brightness_to_balance`.
chipsets:
  clutter_rendered:
    from: clutter_scenes
    steps: [{render: {mode: linear}}]
  train_pool:
    from: clutter_rendered
    steps: [{pool: {part: train, count: 175}}]
  test_pool:
    from: clutter_rendered
    steps: [{pool: {part: test, count: 175}}]
  clutter_train:
    from: clutter_classes
    steps: [{select: {depressions: [15]}}]
  clutter_test:
    from: clutter_classes
    steps: [{select: {depressions: [17]}}]
  train_moved:
    from: clutter_train
    steps: [{transfer: {pool: train_pool}}]
  train_moved_x2:
    from: clutter_train
    steps: [{transfer: {pool: train_pool, copies: 2}}]
  train_moved_auto:
    from: clutter_train
    steps: [segment, {transfer: {pool: train_pool}}]
  test_moved:
    from: clutter_test
    steps: [{transfer: {pool: test_pool}}]
  test_moved_auto:
    from: clutter_test
    steps: [segment, {transfer: {pool: test_pool}}]
  train_background:
    from: clutter_train
    steps: [{probe: {keep: background}}]
  test_background:
    from: clutter_test
    steps: [{probe: {keep: background}}]
  train_outline:
    from: train_moved
    steps: [{probe: {keep: outline}}]
  test_outline:
    from: test_moved
    steps: [{probe: {keep: outline}}]
  masks_scored:
    from: mstar_masked
    steps: [{select: {depressions: [17]}}]

  display_17:
    from: brightness_display
    steps: [{select: {depressions: [17]}}]
  display_30:
    from: brightness_display
    steps: [{select: {depressions: [30]}}]
  balanced_17:
    from: brightness_to_balance
    steps: [{select: {depressions: [17]}}, {balance: {level: 0.2}}]
  balanced_30:
    from: brightness_to_balance
    steps: [{select: {depressions: [30]}}, {balance: {level: 0.2}}]

experiments:
  clutter:
    title: Clutter transfer (Table 4, Figure 5)
    note: >-
      transfer_long trains for as many steps as transfer_x2. transfer_auto is cut with automatic masks.
      The probes background and outline show no pixel of the vehicle.
    published: table4
    recipe: paper
    models: [smpl, aconvnet, heiligers, resnet18]
    objectives: [lsm]
    train_sets:
      original: {chips: clutter_train, test_sets: [original, transfer, transfer_auto]}
      transfer: {chips: train_moved, test_sets: &moved [transfer, transfer_auto]}
      transfer_x2: {chips: train_moved_x2, test_sets: *moved}
      transfer_long: {chips: train_moved, steps_like: transfer_x2, test_sets: *moved}
      transfer_auto: {chips: train_moved_auto, test_sets: *moved}
      background: {chips: train_background, test_sets: [background], models: [smpl]}
      outline: {chips: train_outline, test_sets: [outline], models: [smpl]}
    test_sets:
      original: clutter_test
      transfer: test_moved
      transfer_auto: test_moved_auto
      background: test_background
      outline: test_outline
    details: [transfer]
    mask_overlap: masks_scored
    galleries:
      moved_clutter:
        columns: 5
        rows: {original: clutter_test, given masks: test_moved, automatic masks: test_moved_auto}
  brightness:
    title: Background brightness (Figure 1)
    published: figure1
    recipe: paper
    models: [resnet18]
    objectives: [lsm]
    train_sets:
      display: display_17
      balanced: {chips: balanced_17, test_sets: [balanced]}
    test_sets:
      display: display_30
      balanced: balanced_30
    details: [display]
    background_levels: {display_17: display_17, display_30: display_30, balanced_17: balanced_17, balanced_30: balanced_30}
    galleries:
      backgrounds:
        rows: {display 17°: display_17, display 30°: display_30, balanced 17°: balanced_17, balanced 30°: balanced_30}
