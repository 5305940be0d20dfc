# A study of your own chips. Save this as study.yaml, edit the paths, and run
#   saraug run --cores 2 --configfile study.yaml
# Every key is described in config/README.md.
preset: none
data_dir: .
results_dir: results
seeds: 1

datasets:
  mine:
    # Class directories, a file list or CSV, array stacks, or scenes with boxes. Check it with `saraug inspect PATH`.
    path: chips
    # Complex .npy and .mat files have no radar geometry, which pose synthesis requires:
    # geometry:
    #   center_frequency_hz: 9.6e9
    #   bandwidth_hz: 591e6
    #   range_spacing_m: 0.2
    #   cross_range_spacing_m: 0.2
    #   grazing_deg: 17
    #   window: taylor:35
    # The radar's position in the image, opposite the shadow:
    # radar: below

chipsets:
  # `split` uses the data's own split if it has one. Otherwise it generates one that keeps near-duplicates together.
  train:
    from: mine
    steps:
      - split: {part: train}
      # For complex chips, add synthesised poses:
      # - poses: {azimuth_offsets: [-4, -2, 0, 2, 4]}
  test:
    from: mine
    steps:
      - split: {part: test}

# The default recipe chooses a crop or a scale that fits whole objects. To set a fixed centre crop:
# recipes:
#   default: {crop_px: 64}

experiments:
  study:
    models: [compact]
    objectives: [lsm]
    train_sets: {train: train}
    test_sets: {test: test}
