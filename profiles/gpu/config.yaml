# One machine with CUDA GPUs. Jobs are assigned to them round-robin, and `gpu` limits how many run concurrently.
# These networks are small, so allow about four jobs per GPU: `--resources gpu=8` for two GPUs.
cores: all
resources:
  gpu: 4
set-resources:
  train:
    gpu: 1
  score:
    gpu: 1
  propose_labels:
    gpu: 1
  adapt:
    gpu: 1
