"""Layers that equal torch's and are faster on a CPU. They change no formula."""
