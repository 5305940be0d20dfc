"""The step `crop`."""

import numpy as np
import xarray as xr

from saraug.chips.model import extend_preparation, get_chip_table, make_chips
from saraug.chips.sizing import crop_or_pad
from saraug.settings.steps import Crop


def crop_chips(chips: xr.Dataset, settings: Crop) -> xr.Dataset:
    """Centre-crop or pad the images and masks of `chips` to a square of `settings.size_px`."""
    shape, table = (settings.size_px, settings.size_px), get_chip_table(chips)
    table["extent_px"] = np.minimum(table.extent_px, settings.size_px)
    masks = crop_or_pad(chips["mask"].values, shape) if "mask" in chips else None
    attrs = chips.attrs | {"preparation": extend_preparation(chips, "crop", settings.to_dict())}
    return make_chips(crop_or_pad(chips.image.values, shape), table, attrs, masks)
