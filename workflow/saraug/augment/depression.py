"""The step `depression`: a chip as imaged from another depression angle. Online augmentation shares the geometry.

In the slant plane, ground lengths scale with cos(depression), and a shadow's length with 1 / sin(depression).
"""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr

from saraug.augment.own_clutter import extract_background
from saraug.chips.model import get_chip_table, make_chips, require_masks
from saraug.chips.sizing import crop_centre
from saraug.errors import InputError
from saraug.formats.mask import TARGET
from saraug.settings.steps import Depression, Fit

EDGE_BLUR_PX = 3
GEOMETRY_COLUMNS = ("center_frequency_hz", "bandwidth_hz", "range_spacing_m", "cross_range_spacing_m")


def find_shadow_start_rows(masks: np.ndarray) -> np.ndarray:
    """Return the row at which each column's shadow starts (N×W, in pixels from the centre) for N×H×W `masks`.

    A column without target pixels takes the value of the nearest columns that have some.
    """
    target, columns = masks == TARGET, np.arange(masks.shape[2])
    kernel = np.exp(-(np.subtract.outer(columns, columns) ** 2) / (2 * EDGE_BLUR_PX**2)) + 1e-9
    weights = target.any(1) @ kernel
    return (target.argmax(1) @ kernel / np.maximum(weights, 1e-12) - masks.shape[1] // 2).astype(np.float32)


def compute_stretch_factors(from_deg: Any, to_deg: Any, namespace: ModuleType = np) -> tuple[Any, Any]:
    """Return the range scale factors of the target and of the shadow from depression `from_deg` to `to_deg`.

    The angles are arrays, or tensors if `namespace` is torch.
    """
    from_rad, to_rad = namespace.deg2rad(from_deg), namespace.deg2rad(to_deg)
    return namespace.cos(to_rad) / namespace.cos(from_rad), namespace.sin(from_rad) / namespace.sin(to_rad)


def stretch_shadow_rows(rows: Any, edges: Any, target_stretch: Any, shadow_stretch: Any) -> Any:
    """Correct source `rows`, computed with `target_stretch`, so that those beyond `edges` use `shadow_stretch`.

    `rows` and `edges` are in pixels from the centre. All are arrays or tensors that broadcast together.
    """
    return rows - (edges - rows).clip(0, None) * (target_stretch / shadow_stretch - 1)


def reflect_indices(indices: Any, size: int) -> Any:
    """Reflect the integer-valued array or tensor `indices` at the borders into 0..`size`−1."""
    return abs(size - 1 - abs(size - 1 - abs(indices))).clip(0, size - 1)


def synthesize_depressions(chips: xr.Dataset, settings: Depression) -> Iterator[xr.Dataset]:
    """Yield a copy of `chips`, which need masks, resampled to each depression of `settings.to_deg`."""
    images, masks, table = chips.image.values, require_masks(chips, "depression"), get_chip_table(chips)
    from_deg = table.depression.fillna(settings.from_deg or np.nan).to_numpy(float)
    if (is_invalid := ~((from_deg > 0) & (from_deg < 90))).any():
        raise InputError(
            f"The step `depression` needs depression angles between 0° and 90°, and {table.file[is_invalid].iloc[0]} "
            f"has {from_deg[is_invalid][0]}. Add a `depression` column to its data set, or set the step's `from_deg`."
        )
    height, edges = images.shape[1], find_shadow_start_rows(masks)[:, None]
    # Rows from outside the chip are filled with the background beside the vehicle.
    tiles = map(extract_background, images, masks, strict=True)
    backgrounds = np.stack([np.zeros_like(images[0]) if tile is None else tile for tile in tiles])
    for to_deg in settings.to_deg:
        target_stretch, shadow_stretch = np.array(compute_stretch_factors(from_deg, np.full_like(from_deg, to_deg)))[
            ..., None, None
        ]
        rows = (np.arange(height) - height // 2)[:, None] / target_stretch
        # Nearest-neighbour sampling, because interpolation would smooth the speckle.
        rows = np.rint(stretch_shadow_rows(rows, edges, target_stretch, shadow_stretch)).astype(int) + height // 2
        valid_rows = reflect_indices(rows, height)
        new_images = np.where(rows == valid_rows, np.take_along_axis(images, valid_rows, 1), backgrounds)
        new_masks = np.take_along_axis(masks, valid_rows, 1) * (rows == valid_rows)
        if has_phase_history(chips):
            new_images = np.where(new_masks == TARGET, _resynthesize_targets(chips, target_stretch.ravel()), new_images)
        new_table = table.assign(depression=float(to_deg), depression_offset_deg=to_deg - from_deg)
        if "grazing_deg" in table:
            new_table["grazing_deg"] += to_deg - from_deg
        yield make_chips(new_images, new_table, chips.attrs, new_masks)


def has_phase_history(chips: xr.Dataset) -> bool:
    """Return whether `chips` are complex and each has a value in all of GEOMETRY_COLUMNS."""
    return chips.image.dtype.kind == "c" and not get_chip_table(chips).reindex(columns=GEOMETRY_COLUMNS).isna().any(
        axis=None
    )


def _resynthesize_targets(chips: xr.Dataset, stretch_factors: np.ndarray) -> np.ndarray:
    """Image the fitted scatterers at their new ranges. Unlike resampling, this preserves each scatterer's width."""
    from saraug.augment.phase_history.estimate import estimate_scatterers
    from saraug.augment.phase_history.geometry import read_geometries
    from saraug.augment.phase_history.operator import ForwardOperator

    fit, images = Fit(region_px=min(*chips.image.shape[1:], 512)), chips.image.values.copy()
    for index, geometry in enumerate(read_geometries(chips)):
        (coefficients,) = estimate_scatterers(chips.isel(chip=[index]), fit).coefficients.values
        operator = ForwardOperator(geometry, fit.region_px, fit.bases, fit.basis_width)
        region = crop_centre(images[index], fit.region_px, fit.region_px)
        region[...] = operator.form_image(operator.sample_stretched_range(coefficients, stretch_factors[index]))
    return images
