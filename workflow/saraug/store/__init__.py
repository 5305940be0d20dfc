"""The hashed store: what names an artifact, and how one is written."""
