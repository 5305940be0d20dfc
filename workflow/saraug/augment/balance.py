"""The step `balance`: one gain per chip, so that all backgrounds have the same mean magnitude."""

import numpy as np
import xarray as xr

from saraug.chips.intensity import measure_background_level, to_magnitude
from saraug.chips.model import extend_preparation, replace_images
from saraug.settings.steps import Balance


def balance_background(chips: xr.Dataset, settings: Balance) -> xr.Dataset:
    """Scale each of `chips` so that its background magnitude is `settings.level`, and clip it to 0..1."""
    magnitude = to_magnitude(chips.image.values, chips.attrs["scale"])
    gain = np.float32(settings.level) / np.maximum(measure_background_level(magnitude), np.float32(1e-20))
    images = np.minimum(magnitude * gain[:, None, None], 1)
    return replace_images(
        chips, images, scale="display", preparation=extend_preparation(chips, "balance", settings.to_dict())
    )
