"""A chip's radar geometry."""

import re
from dataclasses import dataclass, fields

import numpy as np
import xarray as xr

from saraug.chips.model import get_chip_table
from saraug.errors import InputError
from saraug.formats.record import SPEED_OF_LIGHT_M_S
from saraug.settings.data import WINDOW_PATTERN


@dataclass(frozen=True)
class Geometry:
    """The collection and image-formation parameters of a chip. Aperture and spacings are in the slant plane."""

    center_frequency_hz: float
    bandwidth_hz: float
    aperture_deg: float
    range_spacing_m: float
    cross_range_spacing_m: float
    grazing_deg: float
    window: str

    @property
    def cos_grazing(self) -> float:
        """The cosine of the grazing angle."""
        return float(np.cos(np.radians(self.grazing_deg)))

    @property
    def ground_aperture_deg(self) -> float:
        """The aperture projected onto the ground plane."""
        return self.aperture_deg / self.cos_grazing

    @property
    def pixel_aspect(self) -> float:
        """The ratio of a pixel's ground-range length to its cross-range width."""
        return self.range_spacing_m / self.cos_grazing / self.cross_range_spacing_m


def read_geometries(chips: xr.Dataset) -> list[Geometry]:
    """Return the geometry of each of `chips`. Raises `InputError` unless they are complex with a valid geometry."""
    if not np.iscomplexobj(chips.image.values[:1]):
        raise InputError(
            f"Pose synthesis needs complex chips, and {chips.source.values[0]} holds only magnitudes. Pass raw "
            "chips (Phoenix, SICD, complex .mat or .npy) before any `render` step, or use the step `rotate`."
        )
    table, sources = (
        get_chip_table(chips).reindex(columns=[field.name for field in fields(Geometry)]),
        chips.source.values,
    )
    for name, column in table.items():
        if (is_missing := column.isna() | (column == "")).any():
            source = sources[is_missing.argmax()]
            raise InputError(f"Pose synthesis needs the {name} of {source}. Set `geometry.{name}` on its data set.")
    geometries = [Geometry(*row) for row in table.itertuples(index=False)]
    for source, geometry in zip(sources, geometries, strict=True):
        # Detects gigahertz given as hertz, and centimetres given as metres.
        oversampling = SPEED_OF_LIGHT_M_S / (2 * geometry.bandwidth_hz * geometry.range_spacing_m or 1)
        has_valid_band = geometry.bandwidth_hz < geometry.center_frequency_hz and geometry.aperture_deg > 0
        if not (0.9 < oversampling < 20 and has_valid_band):
            raise InputError(f"{source} has an invalid geometry: {geometry}. Check its units: hertz and metres.")
        if not re.match(WINDOW_PATTERN, window := geometry.window):
            raise InputError(f"{source} has the unknown window '{window}'. Set `geometry.window`, such as taylor:35.")
    return geometries
