"""Settings for reading, filtering and simulating data sets."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from saraug.settings.base import Count, Names, NonNegative, Numbers, Positive, Seed, Settings

WINDOW_PATTERN = r"(?i)^(none|hann|hamming(:0?\.\d+)?|taylor(:\d+(\.\d+)?(:\d+)?)?|kaiser:\d+(\.\d+)?)$"
BandIndex = Annotated[int, Field(ge=0)]


class Geometry(Settings):
    """Overrides the geometry in the files' metadata. Pixel spacings are in the image plane."""

    center_frequency_hz: Positive | None = None
    """The radar's carrier frequency, such as `9.6e9`."""
    bandwidth_hz: Positive | None = None
    """The radar's bandwidth, such as `591e6`."""
    aperture_deg: Positive | None = None
    """The synthetic aperture angle in the slant plane. If the files omit it too, the cross-range resolution is assumed
    to equal the range resolution."""
    range_spacing_m: Positive | None = None
    """The pixel spacing between rows."""
    cross_range_spacing_m: Positive | None = None
    """The pixel spacing between columns."""
    grazing_deg: Annotated[float, Field(ge=0, lt=90)] | None = None
    """The angle between the beam and the ground plane. If the files omit it too, it equals the depression angle."""
    window: Annotated[str, StringConstraints(to_lower=True, pattern=WINDOW_PATTERN)] | None = None
    """The window function used in image formation: `none`, `hann`, `hamming[:COEFFICIENT]`, `taylor:DB[:NBAR]` or
    `kaiser:BETA`."""
    plane: Literal["slant", "ground"] | None = None
    """The image plane."""


class Filter(Settings):
    classes: Names | None = None
    """Selects only these classes."""
    serials: Names | None = None
    """Selects only these serial numbers. An entry of the form `bmp2/9563` restricts only that class."""
    depressions: Numbers | None = None
    """Selects only these nominal depression angles, in degrees."""


class Reader(Filter):
    format: Literal["auto", "phoenix", "image", "array", "sicd", "scenes"] = "auto"
    """The [file format](../docs/data.md#pixels)."""
    without_files: Names | None = None
    """Excludes files whose path contains any of these strings."""
    distinct: bool = False
    """Excludes each chip whose pixels are identical to an earlier chip's."""
    label_folder: int | None = None
    """The index of the nested directory that names the class: 0 is the outermost, and -1 the innermost."""
    label_pattern: str | None = None
    """A regular expression that captures the class from a file name, such as `^([a-z]+)_`. Named groups can capture
    `label`, `serial`, `group`, `azimuth` and `depression`."""
    boxes: Literal["auto", "each", "largest", "clutter", "ignore"] = "auto"
    """For [scenes with bounding boxes](../docs/data.md#scenes): extracts a chip for `each` box, a chip for the
    `largest` box, or `clutter` chips outside the boxes. `ignore` disregards the boxes."""
    per_scene: Count | None = None
    """The maximum number of chips extracted from one scene."""
    size_px: Annotated[int, Field(ge=8, le=2048)] | None = None
    """The side length to which chips are centre-cropped or zero-padded. By default it is [inferred from the
    data](../docs/data.md#sizes), and is 128 for clutter."""
    enlarge: bool = False
    """Upscales smaller chips to cover `size_px` before cropping."""
    shrink: bool | None = None
    """Downscales larger chips to fit `size_px` before padding. Enabled by default if the size is inferred from boxes or
    from mixed image sizes."""
    radar: Literal["below", "above", "left", "right"] = "below"
    """The radar's position in the image, opposite the shadow. Phoenix, SAMPLE and SICD files specify their own."""
    conjugate: bool = False
    """Takes the complex conjugate, for data with the opposite phase convention."""
    scale: Literal["linear", "intensity", "display", "qpm", "decibel"] | None = None
    """The scale of the pixel values: magnitude (`linear`), power (`intensity`), `decibel`, or grey level (`display`,
    `qpm`). `decibel` values within 0..1 are also grey levels. By default it is inferred from the file."""
    variable: str | tuple[str, str] | None = None
    """The array to read from a `.mat`, `.npz` or `.h5` file, or two arrays combined by `parts`. By default it is
    detected by name."""
    unregistered: bool = False
    """Reads SAMPLE's `.mat` chips at their measured position, before registration to their synthetic counterparts."""
    axes: str | None = None
    """The axis order of an array, such as `hwn`: `n` chips, `h` rows, `w` columns, `b` bands. By default it is inferred
    from the shape."""
    band: BandIndex | tuple[BandIndex, BandIndex] | None = None
    """The zero-based index of the band to read, or two indices combined by `parts`."""
    parts: Literal["real_imaginary", "magnitude_phase", "magnitude_degrees"] | None = None
    """How two bands or two variables combine into one complex chip."""
    geometry: Geometry = Geometry()
    """The radar geometry, for complex chips whose files omit it. Pose synthesis requires it."""

    @field_validator("boxes", mode="before")
    @classmethod
    def _convert_boolean_boxes(cls, value: Any) -> Any:
        return {"true": "largest", "false": "ignore"}.get(str(value).lower(), value)

    @field_validator("axes")
    @classmethod
    def _validate_axes(cls, axes: str | None) -> str | None:
        if axes and "".join(sorted(axes := axes.lower().replace("c", "b"))) not in ("hw", "hnw", "bhw", "bhnw"):
            raise ValueError(f"'{axes}' must contain h and w, and optionally n and b, each once, such as nhw.")
        return axes

    @field_validator("label_pattern")
    @classmethod
    def _validate_label_pattern(cls, pattern: str | None) -> str | None:
        try:
            if pattern is None or re.compile(pattern).groups:
                return pattern
        except re.error as error:
            raise ValueError(f"'{pattern}' is not a valid regular expression ({error}).") from None
        raise ValueError(f"'{pattern}' has no capture group. Put the class in parentheses, such as ^([a-z]+)_.")


class Simulation(Settings):
    """The simulator writes files in the real data sets' layouts, under the presets' directory names."""

    seed: Seed = 0
    """The random seed for the vehicles, their views and the speckle."""
    size_px: Annotated[int, Field(ge=64, le=256)] = 96
    """The side length of a chip."""
    mstar_classes: Names
    """The names of the classes written as MSTAR chips."""
    mstar_chips: dict[int, Count]
    """The number of views per MSTAR class, by depression angle, such as `{15: 96, 17: 48}`."""
    sample_chips: dict[str, tuple[Count, Count]] = {}
    """The classes written as SAMPLE chips, each with its counts of training and test views."""
    clutter_scenes: Count = 8
    """The number of clutter scenes."""
    ships: Count = 64
    """The number of ships, for use as outliers."""
    aircraft: Count = 32
    """The number of aircraft, for use as outliers."""
    model_error_m: NonNegative = 0.1
    """The standard deviation of the scatterer positions in SAMPLE's synthetic vehicles, relative to the measured
    vehicles."""
