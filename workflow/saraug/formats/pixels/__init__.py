"""Decoders. Each format has a module whose `load(path, settings)` yields one `Record` per image."""
