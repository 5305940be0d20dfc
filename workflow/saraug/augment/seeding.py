"""Per-chip random generators, so that a chip's random draws do not depend on its block."""

import zlib
from collections.abc import Iterator

import numpy as np
import xarray as xr

from saraug.chips.model import get_chip_table

POSE_COLUMNS = ("azimuth_offset_deg", "shift_range_m", "shift_cross_range_m", "depression_offset_deg", "mirrored")
# Together these identify one augmented view of one measurement.
VIEW_COLUMNS = ("source", *POSE_COLUMNS, "gain_db", "gamma", "clutter_source")


def make_chip_generators(chips: xr.Dataset, seed: int) -> Iterator[np.random.Generator]:
    """Yield a generator for each of `chips`, seeded by `seed` and the chip's values of VIEW_COLUMNS."""
    for view in get_chip_table(chips).filter(VIEW_COLUMNS).itertuples(index=False):
        yield np.random.default_rng([seed, zlib.crc32("|".join(map(str, view)).encode())])
