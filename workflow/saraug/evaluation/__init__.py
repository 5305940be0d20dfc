"""Metrics, confidence intervals and explanations, computed from per-chip scores and from chips."""
