# Data sets that need no registration. Each is downloaded, once, if `data_dir` lacks its directory.
datasets:
  # The CDs' trees work here too: the chip sets below select the standard serials and depressions.
  mstar_raw:
    path: mstar_raw
    format: phoenix
    size_px: 128
    description: MSTAR raw chips (AFRL/DARPA)
    get_from: Register at sdms.afrl.af.mil, and unpack "Target Chips" and "Mixed Targets" CD 1 and 2 there.
    download:
      url: https://github.com/omae11/MSTAR-dataset.git
      commit: d99007290d20ce52933c8bf0f8c3f461acd522ee
      folder: soc_complex
      size_mb: 923
      terms: MSTAR (AFRL/DARPA), for research and education only, with citation.
  # The CD "Clutter" of sdms.afrl.af.mil, which has no public copy.
  clutter_scenes:
    path: mstar_clutter
    format: scenes
    size_px: 128
    substitute: clutter_chips
    description: MSTAR clutter scenes (AFRL/DARPA)
  clutter_chips:
    path: clutter
    format: image
    size_px: 128
    boxes: clutter
    per_scene: 2
    without_files: [_flip]  # mirrored copies of other tiles
    stand_in: true
    description: 8-bit MSTAR clutter tiles, in place of the raw clutter scenes
    get_from: Any 128×128 chips of 8-bit clutter will do, in one directory per scene. MSTAR's clutter is at sdms.afrl.af.mil.
    download:
      url: https://github.com/hunterlew/mstar_deeplearning_project.git
      commit: 3761624dcbd7d44af257200542d13d1444dc634a
      folder: detection_and_recognition/core/datasets/VOCdevkit2007/VOC2007
      size_mb: 242
      terms: MSTAR clutter (AFRL/DARPA), in a copy that states no licence; do not pass it on.
  # github.com/CAESAR-Radi/SAR-Ship-Dataset, which is one archive that git does not serve. As in the code that the
  # paper cites, each whole image is shrunk to 64 pixels.
  sar_ship:
    path: sar_ship
    format: image
    size_px: 64
    boxes: ignore
    shrink: true
    label_folder: -1
    substitute: ships
    description: SAR-Ship-Dataset (CAESAR-Radi)
  ships:
    path: ships
    format: image
    size_px: 64
    stand_in: true
    description: ship chips (SSDD, Zhang et al.), in place of SAR-Ship-Dataset
    get_from: Any 2,048 or more ship chips will do.
    download:
      url: https://github.com/YishengHao/sar-target-detection.git
      commit: 2466cec19d75a3b776790273e3c2e07c02b05d29
      folder: datasets/VOCdevkit/VOC2007
      size_mb: 53
      terms: SSDD (Zhang et al.), in a copy that states no licence; cite it, and do not pass it on.
  approx_sample:
    path: approx_sample
    format: image
    scale: qpm
    distinct: true
    stand_in: true
    description: Approx-SAMPLE, a second simulator
    get_from: No other copy is known.
    download:
      url: https://github.com/TheGreatTreatsby/Approx-SAMPLE.git
      commit: [1f3bd848223846148fe8bc85edd0d56dd7070eab, 28fc1b9024ad964fe0d0aeee6d4412642f44fccf]
      folder: example
      size_mb: 8
      terms: Approx-SAMPLE states no licence; cite it, and do not pass it on.
  mstar_masked:
    path: mstar_jpeg
    format: image
    size_px: 128
    classes: [2s1, bmp2, brdm2, btr60, btr70, d7, t62, t72, zil131, zsu23]
    serials: [bmp2/9563, t72/132]
    depressions: [15, 17]
    masks: sarbake
    description: MSTAR JPEGs (AFRL/DARPA) with SARBake masks (Malmgren-Hansen and Nobel-Jørgensen)
    get_from: "MSTAR is at sdms.afrl.af.mil, and SARBake at data.mendeley.com/datasets/jxhsg8tj7g/3."
    download: &jpeg
      url: https://github.com/waterdisappear/Data-Bias-in-MSTAR.git
      commit: 46eef80356447b0094cb2e5fc8f72fef15cdb337
      folder: data/JPEG-e
      size_mb: 92
      terms: MSTAR (AFRL/DARPA), in a copy under CC BY-NC 4.0, which allows no commercial use.
    masks_download:
      <<: *jpeg
      folder: data/SARBake
      size_mb: 301
      terms: SARBake (Malmgren-Hansen and Nobel-Jørgensen), in a copy under CC BY-NC 4.0.
  mstar_variants:
    path: mstar_variants
    format: image
    size_px: 128
    classes: [bmp2, t72]
    serials: [9566, c21, 812, s7, a04, a05, a07, a10, a32, a62, a63, a64]
    depressions: [15, 17, 30]
    without_files: &articulated [SCENE2, SCENE3]
    description: MSTAR JPEGs of BMP2 and T72 variants (AFRL/DARPA)
    get_from: &sdms MSTAR is at sdms.afrl.af.mil.
    download: *jpeg
  mstar_dark:
    path: mstar_jpeg_dark
    format: image
    size_px: 128
    classes: [2s1, brdm2, btr60, d7, t62, zil131, zsu23]
    depressions: [15, 17, 30]
    without_files: *articulated
    description: MSTAR JPEGs scaled to their peak
    get_from: *sdms
    download: {<<: *jpeg, folder: data/JPEG, size_mb: 36}
  aircraft:
    path: aircraft
    format: image
    size_px: 64
    enlarge: true
    label_folder: -1
    stand_in: true
    description: SAR-ACD aircraft, in place of MiniSAR, which is not public
    get_from: Any 443 or more SAR chips will do.
    download:
      url: https://github.com/AICyberTeam/SAR-ACD.git
      commit: 537639c406d5d37e52ba75fa433de52db7d1d483
      folder: images
      size_mb: 5
      terms: SAR-ACD (AICyberTeam) states no licence; cite it, and do not pass it on.

chipsets:
  pose_train:
    from: mstar_raw
    steps:
      - select:
          classes: &five [2s1, bmp2, btr70, t72, zsu23]
          serials: &standard [bmp2/9563, t72/132]
          depressions: [17]
          expect: {2s1: 299, bmp2: 233, btr70: 233, t72: 232, zsu23: 299}
  pose_test:
    from: mstar_raw
    steps:
      - select:
          classes: *five
          serials: *standard
          depressions: [15]
          expect: {2s1: 274, bmp2: 195, btr70: 196, t72: 196, zsu23: 274}
  mstar_r:
    from: pose_train
    steps: [{select: {per_class: {2s1: 32, bmp2: 24, btr70: 24, t72: 24, zsu23: 32}}}]
  ships_2048:
    from: sar_ship
    steps: [{select: {count: 2048}}]
  outliers_1:
    from: [ships_2048, aircraft_443]
  d7_and_zil131:
    from: mstar_raw
    steps: [{select: {classes: [d7, zil131], depressions: [15, 17], expect: {d7: 573, zil131: 573}}}]
  outliers_2:
    from: [outliers_1, d7_and_zil131]
  mstar_o:
    from: mstar_raw
    steps:
      - select:
          classes: [brdm2, btr60, d7, t62, zil131]
          depressions: [15]
          expect: {brdm2: 274, btr60: 195, d7: 274, t62: 273, zil131: 274}
  # No raw chips at 30° have a public copy, so the JPEGs are balanced.
  brightness_to_balance:
    from: brightness_display
  brightness_display:
    from: mstar_dark
    steps: [{select: {classes: [2s1, brdm2, zsu23], depressions: [17, 30], expect: {2s1: 587, brdm2: 585, zsu23: 587}}}]
  mstar_p:
    from: mstar_dark
    steps:
      - select:
          classes: [brdm2, btr60, d7, t62, zil131]
          depressions: [15]
          expect: {brdm2: 274, btr60: 195, d7: 274, t62: 273, zil131: 274}
  mstar_17:
    from: mstar_masked
    steps:
      - select:
          depressions: [17]
          expect: {2s1: 299, bmp2: 233, brdm2: 298, btr60: 256, btr70: 233, d7: 299, t62: 299, t72: 232, zil131: 299, zsu23: 299}
  mstar_15:
    from: mstar_masked
    steps:
      - select:
          depressions: [15]
          expect: {2s1: 274, bmp2: 195, brdm2: 274, btr60: 195, btr70: 196, d7: 274, t62: 273, t72: 196, zil131: 274, zsu23: 274}
  clutter_classes:
    from: mstar_masked
    steps:
      - select:
          classes: [2s1, bmp2, btr70, t72, zsu23]
          expect: {2s1: 573, bmp2: 428, btr70: 429, t72: 428, zsu23: 573}
  aircraft_443:
    from: aircraft
    steps: [{select: {count: 443}}]
