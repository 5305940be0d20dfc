# SAMPLE, from its complex .mat files, checked against the counts of Table 5.
datasets:
  sample: &sample
    path: sample/mat_files
    format: array
    size_px: 128
    description: SAMPLE (AFRL, Lewis et al.)
    download:
      url: https://github.com/benjaminlewis-afrl/SAMPLE_dataset_public.git
      commit: 1bae4156afcba7ad9c9f2eb743ed20675ed14fb1
      folder: mat_files
      size_mb: 1500
      terms: SAMPLE (AFRL, Lewis et al.) is approved for public release. The size is the whole repository's.
    get_from: They are the directory mat_files of github.com/benjaminlewis-afrl/SAMPLE_dataset_public, or of a fork of it.
  sample_unregistered:
    <<: *sample
    unregistered: true
    depressions: [17]
    without_files: [_synth_]
    description: SAMPLE's measured chips before registration

chipsets:
  sample_synthetic:
    from: sample
    steps:
      - select:
          domain: synthetic
          depressions: [14, 15, 16]
          expect: &train {2s1: 116, bmp2: 55, btr70: 43, m1: 78, m2: 75, m35: 76, m548: 75, m60: 116, t72: 56, zsu23: 116}
  sample_train:
    from: sample
    steps: [{select: {domain: measured, depressions: [14, 15, 16], expect: *train}}]
  sample_test:
    from: sample
    steps:
      - select:
          domain: measured
          depressions: [17]
          expect: &test {2s1: 58, bmp2: 52, btr70: 49, m1: 51, m2: 53, m35: 53, m548: 53, m60: 60, t72: 52, zsu23: 58}
  sample_test_unregistered:
    from: sample_unregistered
    steps: [{select: {domain: measured, expect: *test}}]

experiments:
  contrast:
    galleries:
      two_trucks:
        classes: [m35, m548]
        rows: {measured: sample_train, synthetic: sample_synthetic}
