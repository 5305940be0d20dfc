"""From labelled chips to weights: sampling, online augmentation, the objectives and the training loop."""
