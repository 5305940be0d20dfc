"""The step `render`: converts complex or magnitude chips to grey levels, as in SAMPLE's PNGs."""

import numpy as np
import xarray as xr

from saraug.chips.intensity import to_grey, to_magnitude
from saraug.chips.model import extend_preparation, replace_images
from saraug.chips.sizing import trim_padding
from saraug.settings.steps import Render


def render_chips(chips: xr.Dataset, settings: Render) -> xr.Dataset:
    """Return `chips` as grey levels in 0..1, on the scale that `settings.mode` names."""
    source_scale, target_scale = chips.attrs["scale"], "display" if settings.mode == "linear" else settings.mode
    if source_scale == target_scale:
        return chips
    magnitude = to_magnitude(chips.image.values, source_scale)
    if source_scale == "linear":
        white_points = _compute_white_points(magnitude, settings.clip_percentile)
        magnitude = np.minimum(magnitude / np.maximum(white_points, np.finfo(np.float32).tiny)[:, None, None], 1)
    preparation = extend_preparation(chips, "render", settings.to_dict())
    return replace_images(chips, to_grey(magnitude, target_scale), scale=target_scale, preparation=preparation)


def _compute_white_points(magnitudes: np.ndarray, percentile: float) -> np.ndarray:
    """Return each chip's percentile without its zero padding, so that `size_px` does not affect its grey levels."""
    white_points = _compute_percentile(magnitudes.reshape(len(magnitudes), -1), percentile)
    edges = magnitudes[:, 0], magnitudes[:, -1], magnitudes[:, :, 0], magnitudes[:, :, -1]
    for row in np.flatnonzero(~np.all([edge.any(1) for edge in edges], 0)):
        pixels = trim_padding(magnitudes[row]).reshape(1, -1)
        white_points[row] = _compute_percentile(pixels, percentile)[0] if pixels.size > 1 else pixels.item()
    return white_points


def _compute_percentile(rows: np.ndarray, percentile: float) -> np.ndarray:
    """Equivalent to `np.percentile` per row, but several times faster with a single partition."""
    position = (rows.shape[1] - 1) * percentile / 100
    lower_index = min(int(position), rows.shape[1] - 2)
    partitioned = np.partition(rows, lower_index, axis=1)
    low, high = partitioned[:, lower_index], partitioned[:, lower_index + 1 :].min(1)
    return low + (high - low) * np.float32(position - lower_index)


def ensure_grey_levels(chips: xr.Dataset) -> xr.Dataset:
    """Render linear-scale chips as QPM, and return others unchanged."""
    return render_chips(chips, Render()) if chips.attrs["scale"] == "linear" else chips


def convert_scale(chips: xr.Dataset, scale: str) -> xr.Dataset:
    """Return `chips` rendered on `scale`: display, qpm or decibel."""
    return render_chips(chips, Render.validate_config({"mode": "linear" if scale == "display" else scale}))
