"""The recognizer, with its metadata, preprocessing, networks, detectors and training."""
