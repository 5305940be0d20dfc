# The cells behind the README's rows for Tables 3, 4 and 6. `make real` lays this over the preset.
preset: subset
seeds: 1

experiments:
  pose:
    models: [smpl, aconvnet]
    budget: {smpl: &aug2 {train_sets: [aug2]}, aconvnet: *aug2}
  clutter:
    models: [aconvnet]
    budget: {aconvnet: {train_sets: [transfer_x2]}}
    mask_overlap: null
  contrast:
    models: [smpl]
    budget: {smpl: {train_sets: [contrast_k0, contrast_k0.1]}}
