"""Chooses the crop size and scale of the network input so that it contains whole objects."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips.intensity import to_magnitude
from saraug.chips.model import get_chip_table, make_chips
from saraug.chips.objects import measure_span_px
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.sizing import crop_or_pad, resize_image
from saraug.chips.storage import Chips
from saraug.errors import InputError
from saraug.formats.mask import TARGET

DEFAULT_CROP_PX, MAX_CROP_PX = 64, 96
# A wider window indicates a scene, whose objects would be too small after resizing.
MAX_WINDOW_PX = 512
MARGIN_FACTOR, SPAN_PERCENTILE = 1.15, 90
SAMPLES_PER_CLASS = 32


class Frame(NamedTuple):
    """The central `window_px` pixels are resized to `crop_px`. With `window_px=None`, the crop is not resized."""

    crop_px: int
    window_px: int | None = None


def choose_frame(chips: Chips, table: pd.DataFrame) -> Frame:
    """Return the default crop if it contains a typical object of every class in `table`, otherwise a wider window."""
    side = min(min(part.image.shape[1:]) for part in chips.parts)
    if "object_px" in table and table.object_px.notna().all():
        return fit_frame(table.object_px, table.label, side, is_exact=True)
    sample = table.sample(frac=1, random_state=0).groupby("label").head(SAMPLES_PER_CLASS).sort_index()
    spans = pd.Series(
        [span for block in chips.iter_blocks(sample.index) for span in _measure_spans_px(block)], sample.index
    )
    return fit_frame(spans, sample.label, min(side, int(table.extent_px.median())), is_exact=False)


def _measure_spans_px(block: xr.Dataset) -> list[float]:
    magnitudes = to_magnitude(block.image.values, block.attrs["scale"])
    # Where a mask exists, ignore bright pixels outside the target.
    magnitudes = magnitudes * (block["mask"].values == TARGET) if "mask" in block else magnitudes
    return list(map(measure_span_px, magnitudes))


def fit_frame(spans_px: pd.Series, labels: pd.Series, side_px: int, is_exact: bool) -> Frame:
    """`is_exact` spans come from boxes or tight crops. Measured spans are noisy, so per-class quantiles are used."""
    if is_exact:
        window = spans_px.max()
    else:
        by_class = (MARGIN_FACTOR * spans_px).groupby(labels)
        window = by_class.quantile(SPAN_PERCENTILE / 100).max() if by_class.median().max() > DEFAULT_CROP_PX else 0
    window = min(side_px, max(DEFAULT_CROP_PX, 8 * math.ceil(window / 8)))
    if window > MAX_WINDOW_PX:
        raise InputError(
            f"Bright pixels in the training images span {window} pixels, so these are scenes and not chips. "
            "Add box files, or set the recipe's `crop_px` to train on their centres."
        )
    crop_px = min(MAX_CROP_PX, max(16, window // 8 * 8))
    return Frame(crop_px, window if is_exact or window > MAX_CROP_PX else None)


def apply_frame(chips: xr.Dataset, frame: Frame) -> xr.Dataset:
    """Resize `frame.window_px` to `frame.crop_px`, in grey levels. A larger `object_px` widens that chip's window."""
    if not frame.window_px:
        return chips
    chips, table = ensure_grey_levels(chips), get_chip_table(chips)
    windows = np.fmax(table.get("object_px", np.zeros(len(table))), frame.window_px)

    def resize_windows(images: np.ndarray) -> np.ndarray:
        sides = [add_shift_margin(frame.crop_px, window) for window in windows]
        parts = (crop_or_pad(image, (side, side)) for image, side in zip(images, sides, strict=True))
        return np.stack([resize_image(part, (add_shift_margin(frame.crop_px),) * 2) for part in parts])

    mask = resize_windows(chips["mask"].values) if "mask" in chips else None
    table = table.drop(columns="object_px", errors="ignore").assign(extent_px=float(frame.crop_px))
    return make_chips(resize_windows(chips.image.values), table, chips.attrs, mask)


def add_shift_margin(crop_px: int, window_px: float | None = None) -> int:
    """Return `crop_px` plus the margin for shifts, in source pixels if `window_px` is given."""
    return round((crop_px + crop_px // 8 * 2) * (window_px or crop_px) / crop_px)


def rescale_clutter(clutter: xr.Dataset, frame: Frame) -> xr.Dataset:
    """Resize whole clutter tiles by the scale factor of `frame`."""
    images = np.abs(clutter.image.values)
    rows, columns = (round(side * frame.crop_px / (frame.window_px or frame.crop_px)) for side in images.shape[1:])
    return make_chips(
        np.stack([resize_image(image, (rows, columns)) for image in images]), get_chip_table(clutter), clutter.attrs
    )
