"""The step `mirror`: a horizontal flip, which shows a left-right symmetric vehicle from the negated azimuth."""

import xarray as xr

from saraug.chips.model import get_chip_table, make_chips
from saraug.settings.steps import Mirror


def flip_cross_range(chips: xr.Dataset, settings: Mirror) -> xr.Dataset:
    """Flip the images and masks of `chips` in cross-range, and negate their azimuths. `settings` is unused."""
    table = get_chip_table(chips).assign(azimuth=lambda rows: -rows.azimuth % 360, mirrored=1.0)
    masks = chips["mask"].values[..., ::-1] if "mask" in chips else None
    return make_chips(chips.image.values[..., ::-1], table, chips.attrs, masks)
