"""Code shared by the steps `poses` and `rotate`: the grid of offsets and shifts, image shifts, and view metadata."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import xarray as xr
from scipy import fft, ndimage

from saraug.augment.seeding import make_chip_generators
from saraug.chips.model import get_chip_table, make_chips
from saraug.errors import InputError
from saraug.settings.steps import PoseGrid

IMAGES_PER_BLOCK = 512
# Maps a chip's index, V azimuth offsets in degrees and V×2 shifts in pixels to V×H×W images.
ViewFn = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def iter_views(chips: xr.Dataset, settings: PoseGrid, render_views: ViewFn, threads: int) -> Iterator[xr.Dataset]:
    """Yield blocks of the views of `chips` on the grid of `settings`, ordered by chip, then offset, then shift.

    `render_views` is called once per chip, on `threads` threads. Masks are rotated and shifted to match.
    """
    grid = np.array([(offset, *shift) for offset in settings.azimuth_offsets for shift in settings.shifts], float)
    if (view_count := settings.keep or len(grid)) > len(grid):
        raise InputError(f"`keep` is {view_count}, and the offsets and shifts give only {len(grid)} views. Lower it.")
    generators, table = make_chip_generators(chips, settings.seed), get_chip_table(chips)
    views = np.stack([grid[np.sort(generator.permutation(len(grid))[:view_count])] for generator in generators])
    shifts_px = views[..., 1:] / _get_spacings_m(table)[:, None] if grid[:, 1:].any() else views[..., 1:]
    attrs = {key: value for key, value in chips.attrs.items() if key != "fit"}
    chips_per_block = max(threads, IMAGES_PER_BLOCK // view_count)
    with ThreadPoolExecutor(threads) as executor:
        for start in range(0, len(table), chips_per_block):
            indices = np.arange(start, min(start + chips_per_block, len(table)))
            images = np.concatenate(list(executor.map(render_views, indices, views[indices, :, 0], shifts_px[indices])))
            rows, block_views, masks = np.repeat(indices, view_count), views[indices].reshape(-1, 3), None
            if "mask" in chips:
                arguments = chips["mask"].values[rows], block_views[:, 0], shifts_px[indices].reshape(-1, 2)
                masks = np.stack(list(map(rotate_image, *arguments, strict=True)))
            yield make_chips(images, _add_view_metadata(table.iloc[rows], block_views), attrs, masks)


def build_rotation_matrix(offset_deg: float, pixel_aspect: float = 1) -> np.ndarray:
    """Return the 2×2 map from (row, column) in the view at azimuth + `offset_deg` to that ground point in the chip.

    `pixel_aspect` is the ratio of a pixel's ground-range length to its cross-range width.
    """
    cos, sin = np.cos(np.radians(offset_deg)), np.sin(np.radians(offset_deg))
    return np.array([[cos, -sin / pixel_aspect], [sin * pixel_aspect, cos]])


def rotate_image(image: np.ndarray, offset_deg: float, shift_px: np.ndarray | float = 0, order: int = 0) -> np.ndarray:
    """Rotate the H×W `image` by `offset_deg` and shift it by `shift_px` (row, column), with a spline of `order`."""
    origin, matrix = np.array(image.shape) // 2, build_rotation_matrix(offset_deg)
    return ndimage.affine_transform(image, matrix, origin - matrix @ (origin + shift_px), order=order, mode="reflect")


def shift_image(image: np.ndarray, shifts_px: np.ndarray) -> np.ndarray:
    """Shift the H×W `image` towards higher rows and columns by each of the V×2 `shifts_px`.

    A shift is a phase ramp on the spectrum, so it can be fractional. Returns V×H×W complex images.
    """
    views, is_shifted = np.empty((len(shifts_px), *image.shape), np.complex64), shifts_px.any(1)
    views[~is_shifted] = image
    if is_shifted.any():
        row_ramps, column_ramps = (
            np.exp(-2j * np.pi * np.outer(shifts_px[is_shifted, axis], fft.fftfreq(size))).astype(np.complex64)
            for axis, size in enumerate(image.shape)
        )
        views[is_shifted] = fft.ifft2(fft.fft2(image) * row_ramps[:, :, None] * column_ramps[:, None], overwrite_x=True)
    return views


def _get_spacings_m(table: pd.DataFrame) -> np.ndarray:
    spacings = table.reindex(columns=["range_spacing_m", "cross_range_spacing_m"]).to_numpy(float)
    if np.isnan(spacings).any():
        raise InputError(
            f"Shifts are in metres, and {table.source[np.isnan(spacings).any(1)].iloc[0]} has no pixel spacing. "
            "Set `geometry.range_spacing_m` and `geometry.cross_range_spacing_m` on its data set."
        )
    return spacings


def _add_view_metadata(table: pd.DataFrame, views: np.ndarray) -> pd.DataFrame:
    columns = ["azimuth_offset_deg", "shift_range_m", "shift_cross_range_m"]
    totals = table.reindex(columns=columns).fillna(0).to_numpy(float) + views
    return table.assign(azimuth=(table.azimuth + views[:, 0]) % 360, **dict(zip(columns, totals.T, strict=True)))
