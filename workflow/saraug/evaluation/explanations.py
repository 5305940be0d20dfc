"""Explanations of predictions as NumPy arrays, which can be stored and drawn without a network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

ERRORS_FILE_PATTERN = "errors-{test_set}.npz"
NEIGHBOUR_COUNT = 3


@dataclass(frozen=True)
class Explanations:
    """Every array has one row per chip. Images are uint8, with H×W as the last two axes."""

    files: np.ndarray
    # The true classes; empty strings if unknown.
    labels: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    images: np.ndarray
    # The attribution maps, as images.
    attributions: np.ndarray
    # One column per nearest training chip. If `labels` are known, the last two columns are the nearest chip of the
    # predicted class and the nearest chip of the true class.
    nearest_files: np.ndarray
    nearest_labels: np.ndarray
    similarity: np.ndarray
    # Has zero columns if the training chips are unavailable.
    nearest_images: np.ndarray

    def save(self, path: Path) -> None:
        """Write the arrays to the .npz file `path`."""
        np.savez_compressed(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the .npz file `path` that `save` wrote."""
        with np.load(path) as arrays:
            return cls(**arrays)


def convert_to_uint8(intensities: np.ndarray) -> np.ndarray:
    """Convert `intensities` in 0..1, of any shape, to uint8. Values outside that range are clipped."""
    return np.rint(255 * intensities.clip(0, 1)).astype(np.uint8)
