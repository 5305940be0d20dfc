"""Crops rendered chip sets to the size that a network is trained on."""

import numpy as np
import xarray as xr

from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.sizing import crop_centre
from saraug.errors import InputError


def center_crop(images: np.ndarray, size_px: int) -> np.ndarray:
    """Return the central N×1×`size_px`×`size_px` crops of N×H×W `images`, padded by reflection if they are smaller."""
    paddings = [max(0, size_px - size + 1) // 2 for size in images.shape[1:]]
    if any(paddings):
        images = np.pad(images, [(0, 0), *((padding, padding) for padding in paddings)], "reflect")
    return np.array(crop_centre(images, size_px, size_px))[:, None]


def check_extent(chips: xr.Dataset, crop_px: int) -> None:
    """Raise `InputError` if a chip, excluding its padding, is smaller than `crop_px`."""
    extents = np.minimum(chips.extent_px.values, min(chips.image.shape[1:]))
    if (is_small := extents < crop_px).any():
        raise InputError(
            f"{chips.file.values[is_small][0]} is {extents[is_small][0]:.0f} pixels across, smaller than the "
            f"{crop_px}-pixel crop. Lower the recipe's `crop_px`, or set `enlarge: true` and `size_px` on its data set."
        )


def build_input_array(chips: xr.Dataset, crop_px: int, margin_px: int = 0) -> np.ndarray:
    """Return `chips` as N×1×S×S float32 intensities in 0..1, where S = `crop_px` + 2 · `margin_px`."""
    check_extent(chips, crop_px)
    return center_crop(ensure_grey_levels(chips).image.values, crop_px + 2 * margin_px).astype(np.float32, copy=False)
