"""The step `segment`: target and shadow masks computed from the image alone."""

import logging
from collections.abc import Iterable
from functools import lru_cache, reduce

import numpy as np
import xarray as xr
from scipy import ndimage

from saraug.chips.intensity import measure_background_level, to_magnitude
from saraug.chips.model import DIMS
from saraug.chips.objects import find_bright_pixels
from saraug.chips.sizing import blur_images
from saraug.errors import InputError, format_list
from saraug.formats.mask import SHADOW, TARGET
from saraug.settings.steps import Segment

# Thresholds are multiples of the background's mean magnitude. Tuned on MSTAR's 15° chips.
TARGET_BLUR_PX, TARGET_THRESHOLD = 1.5, 2.6
SHADOW_BLUR_PX, SHADOW_THRESHOLD = 2.5, 0.64
# The margin slightly lowers the overlap with SARBake, and includes the dim edge of the vehicle.
CLOSING_RADIUS_PX, MARGIN_PX = 3, 1
# A mask fails if its target extends beyond this fraction of the distance from the centre to the border.
MAX_EXTENT_FRACTION = 0.9
# A mask fails, or is suspect, if it misses more than this fraction of the bright pixels.
FAILED_MISS_RATE, SUSPECT_MISS_RATE = 0.5, 0.3
# The method is unsuitable for the objects if at least this fraction and this number of the masks are suspect.
SUSPECT_FRACTION, SUSPECT_COUNT = 0.25, 4


def segment_chips(chips: xr.Dataset, settings: Segment) -> xr.Dataset:
    """Return `chips` with computed masks. Raises `InputError` if too many are suspect. `settings` is unused."""
    masks, miss_rates = compute_validated_masks(chips)
    if (is_suspect := miss_rates > SUSPECT_MISS_RATE).sum() >= max(SUSPECT_COUNT, SUSPECT_FRACTION * len(masks)):
        raise InputError(
            f"`segment` fails on {is_suspect.sum()} of {len(masks)} chips "
            f"({format_list(chips.file.values[is_suspect], 3)}): "
            "it expects one compact vehicle surrounded by background, and these objects are fragmented or touch the "
            "border. Set `masks` on their data set, or remove the steps that need masks."
        )
    if len(failed_files := chips.file.values[miss_rates > FAILED_MISS_RATE]):
        message = "`segment` fails on %s, so all their pixels are marked as target."
        logging.getLogger(__name__).warning(message, format_list(failed_files, 3))
    return chips.assign(mask=(DIMS, masks))


def compute_validated_masks(chips: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the N×H×W masks of `chips`, and the fraction of its object that each missed.

    A mask that fails is replaced by one in which every pixel is target.
    """
    images = _normalize_by_background(chips)
    masks = np.stack([_compute_mask(image) for image in images])
    miss_rates = np.array(list(map(_compute_miss_rate, images, masks, strict=True)))
    masks[miss_rates > FAILED_MISS_RATE] = TARGET
    return masks, miss_rates


def is_segmentation_reliable(blocks: Iterable[xr.Dataset]) -> bool:
    """Return whether less than SUSPECT_FRACTION of the chips in `blocks` get a suspect mask."""
    miss_rates = np.concatenate([compute_validated_masks(block)[1] for block in blocks])
    return bool((miss_rates > SUSPECT_MISS_RATE).mean() < SUSPECT_FRACTION)


def add_unvalidated_masks(chips: xr.Dataset) -> xr.Dataset:
    """Return `chips` with masks that are not validated. For outliers, since any part of an outlier is one too."""
    return chips.assign(mask=(DIMS, np.stack([_compute_mask(image) for image in _normalize_by_background(chips)])))


def _normalize_by_background(chips: xr.Dataset) -> np.ndarray:
    magnitude = to_magnitude(chips.image.values, chips.attrs["scale"])
    return magnitude / np.maximum(measure_background_level(magnitude), np.float32(1e-20))[:, None, None]


def _compute_miss_rate(image: np.ndarray, mask: np.ndarray) -> float:
    """Return the fraction of bright pixels outside `mask`, or 1 if there are none or the target nears the border."""
    is_target, is_bright, has_data = mask == TARGET, find_bright_pixels(image), image != 0
    for axis in (0, 1):
        data_indices, target_indices = np.flatnonzero(has_data.any(axis)), np.flatnonzero(is_target.any(axis))
        if not len(target_indices) or not len(data_indices):
            return 1
        midpoint, half_extent = (data_indices[0] + data_indices[-1]) / 2, (data_indices[-1] - data_indices[0]) / 2
        if np.abs(target_indices - midpoint).max() > MAX_EXTENT_FRACTION * half_extent:
            return 1
    return float((mask[is_bright] == 0).mean()) if is_bright.any() else 1


def _compute_mask(image: np.ndarray) -> np.ndarray:
    """Segment the H×W `image`, whose magnitudes are relative to its background."""
    # Clipping prevents the sidelobes of one glint from counting as target.
    smoothed = blur_images(np.minimum(image, 2.5 * TARGET_THRESHOLD), TARGET_BLUR_PX)
    target, weights = smoothed > min(TARGET_THRESHOLD, 0.8 * smoothed.max()), _build_centre_weights(image.shape)
    dilated = _select_heaviest_component(_dilate_region(target, 2), weights, target)
    target &= dilated
    # The radar is below the image, so the shadow lies above the target, in the same columns.
    is_behind = _fill_downwards(dilated[::-1])[::-1]
    is_dark = blur_images(np.minimum(image, 1.5), SHADOW_BLUR_PX) < SHADOW_THRESHOLD
    shadow = _select_heaviest_component(is_dark & is_behind & image.any(1, keepdims=True), weights)
    closed = ~_dilate_region(~_dilate_region(target | shadow, CLOSING_RADIUS_PX), CLOSING_RADIUS_PX)
    # Fill each column from its first to its last pixel: a vehicle's dim interior is as dark as grass.
    filled = _fill_downwards(closed) & _fill_downwards(closed[::-1])[::-1]
    return (np.uint8(SHADOW) - (dilated & ~shadow) * np.uint8(SHADOW - TARGET)) * _dilate_region(filled, MARGIN_PX)


@lru_cache(4)
def _build_centre_weights(shape: tuple[int, ...]) -> np.ndarray:
    return np.outer(*(np.exp(-(((np.arange(size) - size / 2) / (min(shape) / 4)) ** 2)) for size in shape))


def _dilate_region(region: np.ndarray, radius_px: int) -> np.ndarray:
    """Dilate the boolean `region` by a square. Shifted ORs are several times faster than SciPy's filters."""
    (height, width), span = region.shape, 2 * radius_px
    # With padding between the rows, both shifts operate on one contiguous buffer.
    padded = np.zeros((height + span + 2, stride := width + radius_px), bool)
    padded[radius_px:][:height, radius_px:] = region
    flat = padded.ravel()
    for step in (1, stride):
        flat = reduce(np.logical_or, (flat[i * step : len(flat) - (span - i) * step] for i in range(span + 1)))
    return flat[: height * stride].reshape(height, stride)[:, :width]


def _fill_downwards(region: np.ndarray) -> np.ndarray:
    """Return the cumulative OR down each column. Doubling the offset is several times faster than `accumulate`."""
    region = region.copy()
    for power in range(len(region).bit_length()):
        region[2**power :] |= region[: -(2**power)]
    return region


def _select_heaviest_component(region: np.ndarray, weights: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    """Return the connected component of `region` with the largest sum of `weights` over the pixels `where`."""
    labels, count = ndimage.label(region)
    if count <= 1:
        return region
    where = region if where is None else where
    return labels == 1 + np.bincount(labels[where], weights[where], count + 1)[1:].argmax()
