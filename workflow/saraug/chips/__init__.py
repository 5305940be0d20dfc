"""Chip sets: the data model, Zarr storage, and ingestion from files."""
