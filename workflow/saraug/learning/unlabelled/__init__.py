"""Semi-supervised learning from unlabelled chips. docs/unlabelled.md describes the method."""
