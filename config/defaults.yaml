# Laid under every preset. The keys are described in README.md beside this file.
data_dir: data
seeds: 3
device: auto
save_every_s: 20

recipes:
  # Section 4.1: Adam 1e-3, a tenth of it from epoch 50 of 60, batches of 128, 64×64 crops. The code that the
  # paper cites trains in float32.
  paper:
    epochs: 60
    batch_size: 128
    learning_rate: 1.0e-3
    crop_px: 64
    precision: float32
  # Ours, and the one to use. docs/methods.md says what it chooses from the training chips, and why.
  default: &default
    epochs: 40
    min_epoch_chips: 2000
    batch_size: 64
    learning_rate: 3.0e-3
    schedule: one_cycle
    weight_decay: 0.5
    label_smoothing: 0.2
    deep: true
    fresh: {auto: true}
    average_shifts: true
    threshold: true
  # The default's network and threshold in a few passes, for many chips that are like those to be recognised.
  quick:
    <<: *default
    epochs: 7
    label_smoothing: 0.1
    fresh: {shift_px: 3, gamma: [0.8, 1.25]}
  # Lighter, with fixed settings and no threshold: for chips that differ little from those to be recognised.
  tuned:
    <<: *default
    batch_size: 32
    learning_rate: 4.0e-3
    label_smoothing: 0.1
    deep: false
    fresh: {shift_px: 4, gamma: [0.8, 1.25], speckle_share: 0.6}
    threshold: false
