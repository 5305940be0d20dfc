"""The step `gain`: a change of radiometric calibration under a fixed white point."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from saraug.chips.intensity import DECIBEL_RANGE
from saraug.chips.model import replace_images
from saraug.chips.rendering import ensure_grey_levels
from saraug.settings.steps import Gain


def apply_gain(levels: Any, gain_db: Any, scale: str) -> Any:
    """Amplify by `gain_db` the magnitudes that `levels` represent, and clip to 0..1.

    `levels` is an array or tensor of grey levels on the intensity scale `scale`; `gain_db` broadcasts to it.
    """
    if scale == "decibel":
        return (levels + gain_db / DECIBEL_RANGE).clip(0, 1)
    return (levels * 10 ** (gain_db / (40 if scale == "qpm" else 20))).clip(0, 1)


def make_gain_variants(chips: xr.Dataset, settings: Gain) -> Iterator[xr.Dataset]:
    """Yield a rendered copy of `chips` for each gain of `settings.decibels`, with the coordinate `gain_db`."""
    chips = ensure_grey_levels(chips)
    for gain_db in settings.decibels:
        images = apply_gain(chips.image.values, gain_db, chips.attrs["scale"])
        yield replace_images(chips, images).assign_coords(gain_db=("chip", np.full(len(images), float(gain_db))))
