"""The step `contrast`: gamma curves that brighten or darken the clutter under a fixed white point."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from saraug.chips.model import replace_images
from saraug.chips.rendering import ensure_grey_levels
from saraug.settings.steps import Contrast


def apply_gamma(levels: Any, gamma: Any, scale: str) -> Any:
    """Multiply each pixel's distance below the white point, in decibels, by `gamma`.

    `levels` is an array or tensor of grey levels in 0..1 on the intensity scale `scale`; `gamma` broadcasts to it.
    """
    return (1 - (1 - levels) * gamma).clip(0, 1) if scale == "decibel" else levels**gamma


def make_contrast_variants(chips: xr.Dataset, settings: Contrast) -> Iterator[xr.Dataset]:
    """Yield a rendered copy of `chips` for each of `settings.gammas`, with the coordinate `gamma`."""
    chips = ensure_grey_levels(chips)
    for gamma in settings.gammas:
        images = apply_gamma(chips.image.values, gamma, chips.attrs["scale"])
        yield replace_images(chips, images).assign_coords(gamma=("chip", np.full(len(images), gamma)))
