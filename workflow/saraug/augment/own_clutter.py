"""The step `own_clutter`: a clutter pool for `transfer`, extracted from the background beside the vehicles."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from saraug.chips.intensity import get_background_columns
from saraug.chips.model import get_chip_table, make_chips, require_masks
from saraug.settings.steps import OwnClutter

MIN_BACKGROUND_COLUMNS = 4


def extract_background(image: np.ndarray, mask: np.ndarray) -> np.ndarray | None:
    """Return the border columns of the H×W `image` that hold only background, padded symmetrically to H×W.

    Zero padding and columns with a non-zero `mask` are excluded. Returns None if too few columns remain.
    """
    columns = np.flatnonzero(image.any(0))
    columns = columns[get_background_columns(columns.shape)]
    columns = columns[mask[:, columns].max(0, initial=0) == 0]
    if len(columns) < MIN_BACKGROUND_COLUMNS:
        return None
    background = image[image.any(1)][:, columns]
    return np.pad(background, [(0, padding) for padding in np.subtract(image.shape, background.shape)], "symmetric")


def build_background_pool(chips: xr.Dataset, settings: OwnClutter) -> Iterator[xr.Dataset]:
    """Yield one block with a background tile for each of `chips` that has one, or no block. `settings` is unused."""
    tiles = list(map(extract_background, chips.image.values, require_masks(chips, "own_clutter"), strict=True))
    if valid_tiles := [tile for tile in tiles if tile is not None]:
        table = get_chip_table(chips)[[tile is not None for tile in tiles]]
        yield make_chips(np.stack(valid_tiles), table.assign(scene=table.source), chips.attrs)
