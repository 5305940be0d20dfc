"""The step `rotate`: image rotation of magnitudes, the control for `poses`."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from saraug.augment.pose_grid import iter_views, rotate_image, shift_image
from saraug.settings.steps import Rotate


def rotate_chips(chips: xr.Dataset, settings: Rotate, threads: int = 1) -> Iterator[xr.Dataset]:
    """Yield blocks of the magnitudes of `chips` at the offsets and shifts of `settings`, on `threads` threads."""
    images, max_level = chips.image.values, np.inf if chips.attrs["scale"] == "linear" else 1

    def render_views(index: int, offsets_deg: np.ndarray, shifts_px: np.ndarray) -> np.ndarray:
        views = np.abs(shift_image(images[index], shifts_px))
        for view_index in np.flatnonzero(offsets_deg):
            views[view_index] = rotate_image(views[view_index], offsets_deg[view_index], order=settings.spline_order)
        return views.clip(0, max_level)

    return iter_views(chips, settings, render_views, threads)
