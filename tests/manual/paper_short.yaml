# Runs the paper's experiments from the downloads to the report, with one epoch of one small network:
#   saraug run pose clutter brightness contrast ood ood_clutter --configfile tests/manual/paper_short.yaml
preset: paper
results_dir: results/paper_short
seeds: 1

recipes:
  paper: &short {epochs: 1, crop_px: 16, attack_steps: 1}
  ood: *short

# An empty list of hold-outs keeps each training set's first.
experiments:
  pose: &small {models: [compact], budget: {all: {holdouts: []}}}
  clutter: {models: [smpl]}
  brightness: *small
  contrast: *small
  ood: *small
  ood_clutter: *small
