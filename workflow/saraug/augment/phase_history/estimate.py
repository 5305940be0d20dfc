"""A phase-history estimate: a chip set with each chip's scatterer coefficients as an additional variable."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from saraug.augment.phase_history.geometry import Geometry, read_geometries
from saraug.augment.phase_history.operator import ForwardOperator
from saraug.augment.phase_history.solver import solve_coefficients
from saraug.chips.sizing import crop_centre
from saraug.settings.steps import Fit


def estimate_scatterers(chips: xr.Dataset, settings: Fit, threads: int = 1) -> xr.Dataset:
    """Fit scatterers to the central S×S region of each of the complex `chips`, on `threads` threads.

    Returns `chips` with the variable `coefficients` (N×bases×S×S, complex) and `settings` in the attribute `fit`.
    """
    size_px = min(settings.region_px, *chips.image.shape[1:])
    geometries, regions = read_geometries(chips), crop_centre(chips.image.values, size_px, size_px)
    coefficients = np.empty((len(regions), settings.bases, size_px, size_px), np.complex64)

    def fit_chip(index: int, geometry: Geometry) -> None:
        operator = ForwardOperator(geometry, size_px, settings.bases, settings.basis_width)
        measured = operator.compute_phase_history(regions[index].astype(np.complex64))
        coefficients[index] = solve_coefficients(operator, measured, settings.residual, settings.iterations)

    # One chip per task, so that a task's arrays fit in one core's cache.
    with ThreadPoolExecutor(threads) as executor:
        list(executor.map(fit_chip, range(len(regions)), geometries))
    variable = (("chip", "basis", "scatterer_range", "scatterer_cross_range"), coefficients)
    return chips.assign(coefficients=variable).assign_attrs(fit=settings.to_dict())
