# MSTAR's standard protocols, with our default recipe. It needs public_data.yaml, and `test_pool` of clutter.yaml.
datasets:
  mstar_30:
    path: mstar_jpeg
    format: image
    size_px: 128
    classes: [2s1, brdm2, zsu23]
    depressions: [30]
    without_files: &articulated [SCENE2, SCENE3]
    description: MSTAR JPEGs at 30° (AFRL/DARPA)
    get_from: &sdms MSTAR is at sdms.afrl.af.mil.
    download: &jpeg
      url: https://github.com/waterdisappear/Data-Bias-in-MSTAR.git
      commit: 46eef80356447b0094cb2e5fc8f72fef15cdb337
      folder: data/JPEG-e
      size_mb: 92
      terms: MSTAR (AFRL/DARPA), in a copy under CC BY-NC 4.0, which allows no commercial use.
  mstar_configurations:
    path: mstar_configurations
    format: image
    size_px: 128
    classes: [t72]
    serials: [s7, a32, a62, a63, a64]
    depressions: [15, 17]
    without_files: *articulated
    description: MSTAR JPEGs of T72s with other fittings (AFRL/DARPA)
    get_from: *sdms
    download: *jpeg

chipsets:
  three_17:
    from: mstar_17
    steps: [{select: {classes: [2s1, brdm2, zsu23]}}]
  three_30:
    from: mstar_30
    steps: [{select: {expect: {2s1: 288, brdm2: 287, zsu23: 288}}}]
  a64_17:
    from: mstar_variants
    steps: [{select: {serials: [a64], depressions: [17], expect: {t72: 299}}}]
  a64_30:
    from: mstar_variants
    steps: [{select: {serials: [a64], depressions: [30], expect: {t72: 288}}}]
  # Automatic masks for all four, as SARBake has no A64.
  eoc1_train: {from: [three_17, a64_17], steps: [segment]}
  eoc1_test: {from: [three_30, a64_30]}
  eoc23_train:
    from: mstar_17
    steps: [{select: {classes: [bmp2, brdm2, btr70, t72]}}]
  eoc2_test:
    from: mstar_configurations
    steps: [{select: {expect: {t72: 2710}}}]
  eoc3_test:
    from: mstar_variants
    steps:
      - select: {serials: [9566, c21, 812, a04, a05, a07, a10], depressions: [15, 17], expect: {bmp2: 857, t72: 2712}}

  # Without the vehicles that the recipe's settings were chosen on.
  zsu23_30:
    from: three_30
    steps: [{select: {classes: [zsu23]}}]
  eoc1_unseen: {from: [zsu23_30, a64_30]}
  eoc3_unseen:
    from: eoc3_test
    steps: [{select: {serials: [c21, 812, a05, a07, a10]}}]

  # The controls.
  soc_moved: {from: mstar_15, steps: &moved [segment, {transfer: {pool: test_pool}}]}
  eoc1_moved: {from: eoc1_test, steps: *moved}
  eoc2_moved: {from: eoc2_test, steps: *moved}
  eoc3_moved: {from: eoc3_test, steps: *moved}
  soc_train_ground: {from: mstar_17, steps: &ground [segment, {probe: {keep: background}}]}
  soc_test_ground: {from: mstar_15, steps: *ground}
  eoc1_train_ground: {from: eoc1_train, steps: *ground}
  eoc1_test_ground: {from: eoc1_test, steps: *ground}
  eoc23_train_ground: {from: eoc23_train, steps: *ground}
  eoc2_test_ground: {from: eoc2_test, steps: *ground}
  eoc3_test_ground: {from: eoc3_test, steps: *ground}

experiments:
  soc:
    title: Ten classes, from 17° to 15°, and the same model under other conditions
    note: &controls >-
      `moved` has the vehicles in other clutter, and `background` has no vehicles. `unseen` leaves out those that the
      recipe's settings were chosen on.
    published: soc
    train_sets:
      measured: {chips: mstar_17, test_sets: [measured, moved, at_30, at_30_unseen, variants, variants_unseen]}
      background: {chips: soc_train_ground, seeds: 1, test_sets: [background]}
    test_sets:
      measured: mstar_15
      moved: soc_moved
      background: soc_test_ground
      at_30: three_30
      at_30_unseen: zsu23_30
      variants: eoc3_test
      variants_unseen: eoc3_unseen
    details: [measured]
  eoc_depression:
    title: EOC-1, four classes from 17° to 30°
    note: *controls
    published: eoc1
    train_sets:
      measured: {chips: eoc1_train, test_sets: [measured, unseen, moved]}
      background: {chips: eoc1_train_ground, seeds: 1, test_sets: [background]}
    test_sets: {measured: eoc1_test, unseen: eoc1_unseen, moved: eoc1_moved, background: eoc1_test_ground}
    details: [measured]
  eoc_configurations:
    title: EOC-2, four classes, tested on T72s with other fittings
    note: *controls
    published: eoc2
    train_sets:
      measured: {chips: eoc23_train, test_sets: [measured, moved]}
      background: &four_grounds {chips: eoc23_train_ground, seeds: 1, test_sets: [background]}
    test_sets: {measured: eoc2_test, moved: eoc2_moved, background: eoc2_test_ground}
    details: [measured]
  eoc_variants:
    title: EOC-3, four classes, tested on other versions of BMP2 and T72
    note: *controls
    published: eoc3
    train_sets:
      measured: {chips: eoc23_train, test_sets: [measured, unseen, moved]}
      background: *four_grounds
    test_sets: {measured: eoc3_test, unseen: eoc3_unseen, moved: eoc3_moved, background: eoc3_test_ground}
    details: [measured]
  few_shot:
    title: Ten classes from a few chips each, drawn anew for each seed
    note: *controls
    published: few_shot
    train_sets:
      shots_1: &few {chips: mstar_17, per_class: 1, test_sets: [measured, moved]}
      shots_5: {<<: *few, per_class: 5}
      shots_20: {<<: *few, per_class: 20}
      background_5: &few_grounds {chips: soc_train_ground, per_class: 5, seeds: 1, test_sets: [background]}
      background_20: {<<: *few_grounds, per_class: 20}
    test_sets: {measured: mstar_15, moved: soc_moved, background: soc_test_ground}
    details: [shots_5]
