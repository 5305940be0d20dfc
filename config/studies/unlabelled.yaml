# Learning from unlabelled chips. It needs standard.yaml, and the chip sets of the contrast study.
chipsets:
  # Each vehicle on another chip's ground, so that the ground links no two views.
  mstar_17_ground: {from: mstar_17, steps: [segment, own_clutter]}
  mstar_17_moved: {from: mstar_17, steps: [segment, {transfer: {pool: mstar_17_ground}}]}
  eoc1_collected: {from: eoc1_test, steps: [{split: {part: train, redraw: true, test_fraction: 0.5}}]}
  eoc1_later: {from: eoc1_test, steps: [{split: {part: test, redraw: true, test_fraction: 0.5}}]}

experiments:
  unlabelled:
    title: A few labels and many unlabelled chips, and new collections with no labels
    note: >-
      No test chip is among the unlabelled ones. `alone` has only the labels, `self_training` uses no graph, and
      `moved` builds the graph after every chip's clutter is moved.
    train_sets:
      alone_1: &few {chips: mstar_17, per_class: 1, test_sets: [soc]}
      shots_1: {<<: *few, unlabelled: mstar_17}
      alone_20: {<<: *few, per_class: 20}
      shots_20: {<<: *few, per_class: 20, unlabelled: mstar_17}
      alone_5: &five {<<: *few, per_class: 5}
      self_training_5: {<<: *five, unlabelled: {chips: mstar_17, method: self_training}}
      moved_5: {<<: *five, unlabelled: {chips: mstar_17, method: graph, links_from: mstar_17_moved}}
      shots_5: {<<: *five, unlabelled: mstar_17}
      alone_17: &steep {chips: eoc1_train, test_sets: [at_30]}
      adapted_30: {<<: *steep, unlabelled: {chips: eoc1_collected, alone: true}}
      alone_simulated: &simulated {chips: sample_synthetic, test_sets: [sample, unregistered]}
      adapted_measured: {<<: *simulated, unlabelled: {chips: sample_train, alone: true}}
    test_sets: {soc: mstar_15, at_30: eoc1_later, sample: sample_test, unregistered: sample_test_unregistered}
    controls:
      shots_1: [alone_1]
      shots_20: [alone_20]
      self_training_5: [alone_5]
      moved_5: [alone_5]
      shots_5: [alone_5, self_training_5, moved_5]
      adapted_30: [alone_17]
      adapted_measured: [alone_simulated]
    details: [shots_5]
