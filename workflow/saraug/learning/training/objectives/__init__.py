"""The training objectives, one module per family.

Each takes a `network`, a `batch` of N samples and the `recipe`, and returns the scalar loss and the N×C logits of the
batch's images, for C classes.
"""
