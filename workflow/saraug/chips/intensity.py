"""Conversions between linear magnitudes and grey levels in 0..1."""

import numpy as np

DECIBEL_RANGE = 64


def to_grey(magnitude: np.ndarray, scale: str) -> np.ndarray:
    """Convert `magnitude`, normalized to a white point of 1, to grey levels on `scale`."""
    if scale == "qpm":
        return np.sqrt(magnitude)
    if scale == "decibel":
        return 1 + np.log10(np.maximum(magnitude, 10 ** (-DECIBEL_RANGE / 20))) * (20 / DECIBEL_RANGE)
    return magnitude


def to_magnitude(images: np.ndarray, scale: str) -> np.ndarray:
    """Invert `to_grey`. The `display` scale is treated as linear, as MSTAR's JPEGs are below their white point."""
    if scale == "qpm":
        return images**2
    if scale == "decibel":
        return 10 ** ((images - 1) * (DECIBEL_RANGE / 20))
    return np.abs(images)


def get_background_columns(shape: tuple[int, ...]) -> np.ndarray:
    """Return a boolean mask of the leftmost and rightmost quarters of the columns, assumed to be background."""
    distances = np.abs(np.arange(shape[-1]) + 0.5 - shape[-1] / 2)
    return distances > shape[-1] / 4


def measure_background_level(images: np.ndarray) -> np.ndarray:
    """Return the mean magnitude of the background columns, excluding zero padding."""
    background = np.abs(images[..., get_background_columns(images.shape)])
    pixel_count = background.any(-1).sum(-1) * background.any(-2).sum(-1)
    level = background.sum((-2, -1)) / np.maximum(pixel_count, 1)
    return np.where(pixel_count > 0, level, np.abs(images).mean((-2, -1))).astype(np.float32)
