"""The step `custom`: a user-defined function from a chip set to a chip set."""

import xarray as xr

from saraug.chips.model import DIMS, extend_preparation
from saraug.errors import InputError
from saraug.plugins import load_import_path
from saraug.settings.steps import Custom


def apply_custom_function(chips: xr.Dataset, settings: Custom) -> xr.Dataset:
    """Call `settings.function` on `chips` with the keywords `settings.options`, and validate its result."""
    result = load_import_path(settings.function)(chips, **settings.options)
    if not isinstance(result, xr.Dataset) or "source" not in result.coords or result.image.dims != DIMS:
        raise InputError(f"{settings.function} must return a chip set, such as `chips.assign(image=...)`.")
    # In the preprocessing history, this step replaces any steps that the function applied itself.
    history = extend_preparation(chips, "custom", settings.to_dict())
    return result.assign_attrs(chips.attrs | result.attrs | {"preparation": history})
