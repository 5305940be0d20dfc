"""Locates a chip's object by thresholding its pixels."""

import numpy as np

from saraug.chips.sizing import blur_images

BLUR_SIGMA_PX = 1.5
# A bright pixel exceeds the background median by this many median absolute deviations, and by this fraction of the
# peak's height above it.
MIN_DEVIATIONS, MIN_PEAK_FRACTION = 6, 0.3
# Bright pixels beyond this percentile of distance may be clutter glints.
DISTANCE_PERCENTILE = 90


def find_bright_pixels(magnitude: np.ndarray) -> np.ndarray:
    """Return a boolean H×W mask of the pixels of `magnitude` (H×W) that stand out from the background."""
    smooth = blur_images(np.sqrt(magnitude), BLUR_SIGMA_PX)
    is_nonzero = magnitude[::4, ::4] != 0
    # Exclude all-zero rows and columns (padding), but keep the isolated zeros of a dark image.
    background = smooth[::4, ::4][is_nonzero.any(1)][:, is_nonzero.any(0)].ravel()
    if not background.size:
        return magnitude > 0
    level = np.sort(background)[background.size // 2]
    deviation = np.sort(np.abs(background - level))[background.size // 2]
    return smooth > level + max(MIN_DEVIATIONS * deviation, MIN_PEAK_FRACTION * (smooth.max() - level), 1e-4 * level)


def measure_span_px(magnitude: np.ndarray) -> float:
    """Return the side of the centred square that contains the object, or 0 if no pixel is bright."""
    rows, columns = np.nonzero(find_bright_pixels(magnitude))
    distances = np.maximum(np.abs(rows - magnitude.shape[0] // 2), np.abs(columns - magnitude.shape[1] // 2))
    return float(2 * np.percentile(distances, DISTANCE_PERCENTILE) + 1) if len(distances) else 0
