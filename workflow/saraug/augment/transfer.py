"""The step `transfer`: keep target and shadow, and replace every other pixel with clutter."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from saraug.augment.seeding import make_chip_generators
from saraug.chips.intensity import to_grey, to_magnitude
from saraug.chips.model import get_chip_table, replace_images, require_masks
from saraug.chips.scenes import get_scene_names
from saraug.errors import InputError
from saraug.formats.mask import CLUTTER, TARGET
from saraug.settings.steps import Transfer


def composite_images(images: Any, is_foreground: Any, clutter: Any) -> Any:
    """Return `images` where the boolean `is_foreground` is true, and `clutter` elsewhere.

    All are arrays or tensors that broadcast together. The result is exact, as each pixel is multiplied by 0 or 1.
    """
    return images * is_foreground + clutter * ~is_foreground


def replace_clutter(chips: xr.Dataset, settings: Transfer, pool: xr.Dataset) -> Iterator[xr.Dataset]:
    """Yield `settings.copies` copies of `chips`, which need masks, each with random crops of `pool` as background."""
    images, masks, tiles = chips.image.values, require_masks(chips, "transfer"), pool.image.values
    height, width = shape = images.shape[1:]
    if tiles.shape[1] < height or tiles.shape[2] < width:
        raise InputError(
            f"The clutter chips ({pool.file.values[0]}) are {tiles.shape[1]}×{tiles.shape[2]}, smaller than the "
            f"{height}×{width} chips. Set the same `size_px` on both data sets."
        )
    scenes = get_scene_names(get_chip_table(pool)).to_numpy(object)
    crops = np.lib.stride_tricks.sliding_window_view(tiles, shape, (1, 2))
    generators = list(make_chip_generators(chips, settings.seed))
    # A permutation, so that a chip's copies get different tiles until the pool is exhausted.
    tile_orders = np.stack([np.resize(generator.permutation(len(tiles)), settings.copies) for generator in generators])
    for tile_indices in tile_orders.T:
        tops, lefts = np.transpose([generator.integers(crops.shape[1:3]) for generator in generators])
        clutter = _scale_clutter(crops[tile_indices, tops, lefts], pool, chips, settings)
        dtype = np.result_type(images, clutter)
        if np.iscomplexobj(images) and not np.iscomplexobj(tiles):
            phases = np.stack([generator.random(shape, np.float32) for generator in generators])
            clutter = clutter * np.exp(2j * np.pi * phases)
        new_images = clutter.astype(dtype, copy=False)
        np.copyto(new_images, images, where=masks != CLUTTER)
        yield replace_images(chips, new_images).assign_coords(clutter_source=("chip", scenes[tile_indices]))


def _scale_clutter(clutter: np.ndarray, pool: xr.Dataset, chips: xr.Dataset, settings: Transfer) -> np.ndarray:
    """Convert the N×H×W `clutter` from the intensity scale of `pool` to that of `chips`, at the configured level."""
    scale, images, masks = chips.attrs["scale"], chips.image.values, chips["mask"].values
    ratio_db = settings.signal_to_clutter_db
    if ratio_db is None and settings.level != "background" and has_same_grey_scale(scale, pool):
        return clutter
    clutter_magnitude, chip_magnitude = to_magnitude(clutter, pool.attrs["scale"]), to_magnitude(images, scale)
    if ratio_db is not None:
        if not (has_target := (masks == TARGET).any((1, 2))).all():
            raise InputError(f"The mask of {chips.source.values[~has_target][0]} has no target. Correct the mask.")
        required_power = _compute_masked_mean(chip_magnitude**2, masks == TARGET) / 10 ** (ratio_db / 10)
        gain = np.sqrt(required_power / np.maximum(compute_background_means(clutter_magnitude**2, masks), 1e-30))
    elif settings.level == "stored":
        gain = np.ones((len(images), 1, 1), np.float32)
    else:
        gain = compute_background_means(chip_magnitude, masks) / compute_pool_level(pool)
    if scale != "linear":
        return to_grey(np.minimum(clutter_magnitude * gain, 1), scale)
    return (clutter if np.iscomplexobj(images) and np.iscomplexobj(clutter) else clutter_magnitude) * gain


def has_same_grey_scale(scale: str, pool: xr.Dataset) -> bool:
    """Return whether `pool` is rendered on the intensity scale `scale`.

    If so, its clutter is pasted as stored. Otherwise it is scaled to each chip's background level.
    """
    return scale == pool.attrs["scale"] != "linear"


def compute_pool_level(pool: xr.Dataset) -> np.floating:
    """Return the mean magnitude of `pool`. One level for all its tiles keeps a road darker than a tree line."""
    return to_magnitude(pool.image.values[:, ::4, ::4], pool.attrs["scale"]).mean()


def compute_background_means(magnitudes: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """Return the N×1×1 means of the N×H×W `magnitudes` over the pixels that `masks` mark as clutter."""
    return _compute_masked_mean(magnitudes, masks == CLUTTER)


def _compute_masked_mean(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    total = (values * where).sum((1, 2), keepdims=True)
    return total / np.maximum(where.sum((1, 2), keepdims=True), 1).astype(np.float32)
