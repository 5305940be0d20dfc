"""The step `probe`: a control that measures how much a chip reveals about its class without the vehicle."""

import numpy as np
import xarray as xr

from saraug.chips.model import replace_images, require_masks
from saraug.settings.steps import Probe


def hide_target(chips: xr.Dataset, settings: Probe) -> xr.Dataset:
    """Zero the target and shadow of `chips`, and drop their masks. `settings.keep` says if the outline stays."""
    images = chips.image.values * (require_masks(chips, "probe") == 0)
    if settings.keep == "background":
        # Roll the four corners to the centre, so that a central crop does not show the outline either.
        images = np.roll(images, (images.shape[1] // 2, images.shape[2] // 2), (1, 2))
    return replace_images(chips, images).drop_vars("mask")
