"""Step settings. `code` is the import path of the function that implements a step."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from saraug.settings.base import IMPORT_PATH, AsList, Count, Fraction, Names, Positive, Seed, Settings
from saraug.settings.data import Filter

OpenFraction = Annotated[float, Field(gt=0, lt=1)]
DepressionDeg = Annotated[float, Field(ge=1, le=85)]


class Step(Settings):
    code: ClassVar[str]


class Selection(Step):
    """A step that selects chips without modifying their pixels."""


class Select(Selection, Filter):
    """Selects a subset of the chips."""

    code = "saraug.chips.selecting:select_chips"
    without_classes: Names | None = None
    """Excludes these classes."""
    without_files: Names | None = None
    """Excludes files whose path contains any of these strings."""
    domain: Literal["measured", "synthetic"] | None = None
    """Selects only SAMPLE's measured chips, or only its synthetic chips."""
    per_class: Count | dict[str, Count] | None = None
    """The number of chips to select per class: one count, or counts by class. The chips are evenly spaced in azimuth,
    or sampled at random if they have no azimuth."""
    azimuths: tuple[float, float] | None = None
    """Selects the azimuth sector `[first, last]`, in degrees. It may wrap around 0."""
    azimuth_phase: Annotated[float, Field(ge=0, lt=1)] = 0
    """The offset of the evenly spaced `per_class` selection, as a fraction of the spacing. A non-zero `seed` adds a
    random offset."""
    count: Count | None = None
    """The total number of chips to sample at random."""
    seed: Seed = 0
    """The random seed for sampling."""
    expect: dict[str, Count] | None = None
    """The expected chip counts, by class. The run fails if the result differs."""


class Split(Selection):
    """Selects one partition of a train/test [split](../docs/data.md#splits)."""

    code = "saraug.augment.split:select_split"
    part: Literal["train", "val", "test"]
    """The partition to select."""
    redraw: bool = False
    """Generates a random split even if the data defines its own."""
    test_fraction: OpenFraction = 0.2
    """The fraction of chips in the test partition of a generated split."""
    azimuth_block_deg: Positive = 15
    """The width of the azimuth blocks. All views in a block are assigned to the same partition."""
    seed: Seed = 0
    """The random seed for a generated split."""


class Pool(Selection):
    """Samples clutter chips for `transfer`, with no scene in both partitions. Use the same settings for both."""

    code = "saraug.augment.pool:select_clutter_pool"
    part: Literal["train", "test"]
    """The partition to select."""
    count: Annotated[int, Field(ge=2)] = 175
    """The total number of chips in both partitions."""
    test_fraction: OpenFraction = 0.5
    """The fraction of `count` in the test partition."""
    seed: Seed = 0
    """The random seed for sampling."""


class Render(Step):
    """Converts complex chips or magnitudes to [grey levels](../docs/methods.md#rendering)."""

    code = "saraug.chips.rendering:render_chips"
    mode: Literal["qpm", "decibel", "linear"] = "qpm"
    """The intensity scale. `qpm` is the square root of the magnitude."""
    clip_percentile: Annotated[float, Field(gt=50, le=100)] = 99.8
    """The percentile of each chip's magnitudes that maps to white."""


class Balance(Step):
    """Applies one gain per chip so that all backgrounds have the same brightness."""

    code = "saraug.augment.balance:balance_background"
    level: OpenFraction = 0.2
    """The background brightness, as a fraction of white."""


class MatchTone(Step):
    """Matches each chip's grey-level histogram to that of a random chip from another set."""

    code = "saraug.augment.match_tone:match_histograms"
    like: str
    """The chip set that supplies the reference histograms."""


class Contrast(Step):
    """Creates a copy of each chip at each [contrast level](../docs/methods.md#contrast-levels)."""

    code = "saraug.augment.contrast:make_contrast_variants"
    gammas: Annotated[list[Positive], AsList, Field(min_length=1)] = [1.0, 0.7, 0.5]
    """The exponents applied to the grey levels. Values below 1 brighten dark clutter."""


class Gain(Step):
    """Creates a brighter or darker copy of each chip for each gain."""

    code = "saraug.augment.gain:make_gain_variants"
    decibels: Annotated[list[Annotated[float, Field(ge=-100, le=100)]], AsList, Field(min_length=1)] = [-3, 0, 3]
    """The gains, in decibels."""


class Mirror(Step):
    """Flips each chip in cross-range. Concatenate the result with its input to get both versions."""

    code = "saraug.augment.mirror:flip_cross_range"


class Depression(Step):
    """Reprojects each chip to [other depression angles](../docs/methods.md#depression). Requires masks."""

    code = "saraug.augment.depression:synthesize_depressions"
    to_deg: Annotated[list[DepressionDeg], AsList, Field(min_length=1)]
    """The output depression angles. Each produces one copy."""
    from_deg: DepressionDeg | None = None
    """The depression angle of chips whose metadata has none."""


class OwnClutter(Step):
    """Builds a clutter pool for `transfer` from the chips' own backgrounds. Requires masks."""

    code = "saraug.augment.own_clutter:build_background_pool"


class Fit(Settings):
    """Settings for fitting the scatterer model to a chip."""

    region_px: Annotated[int, Field(ge=8, le=512)] = 64
    """The side length of the central region to fit."""
    bases: Annotated[int, Field(ge=1, le=64)] = 8
    """The number of Gaussian basis functions in azimuth per scatterer."""
    basis_width: Positive = 0.5
    """The width of the basis functions, as a fraction of the aperture."""
    residual: OpenFraction = 0.07
    """The allowed residual norm, as a fraction of the data's norm."""
    iterations: Count = 15
    """The number of solver iterations."""


class PoseGrid(Step):
    azimuth_offsets: Annotated[list[Annotated[float, Field(ge=-180, le=180)]], AsList, Field(min_length=1)]
    """The azimuth offsets, in degrees. 0 is the original view."""
    shifts: Annotated[list[tuple[float, float]], AsList, Field(min_length=1)] = [(0, 0)]
    """The translations in metres, as `[range, cross_range]`: down the rows and along the columns. Each azimuth offset
    is combined with each translation."""
    keep: Count | None = None
    """The number of views to sample at random per chip."""
    seed: Seed = 0
    """The random seed for `keep`."""


class Rotate(PoseGrid):
    """Rotates each chip in the image plane. It is the control for `poses`, and also accepts grey-level chips."""

    code = "saraug.augment.rotate:rotate_chips"
    spline_order: Annotated[int, Field(ge=0, le=5)] = 3
    """The interpolation order: 1 is bilinear, and 3 is cubic."""


class Poses(PoseGrid):
    """[Synthesises views](../docs/methods.md#pose-synthesis) at nearby azimuths. Requires complex chips."""

    code = "saraug.augment.poses:generate_poses"
    fit: Fit = Fit()
    """Settings for fitting the scatterer model to each chip."""
    rotation_share: Fraction = 0.5
    """The maximum fraction of a view's power that comes from the rotated chip. 0 uses only the scatterer model."""


class Segment(Step):
    """Segments each chip's target and shadow, replacing any existing mask."""

    code = "saraug.augment.segment:segment_chips"


class Transfer(Step):
    """[Composites each vehicle](../docs/methods.md#clutter-transfer) and its shadow onto different clutter. Requires
    masks."""

    code = "saraug.augment.transfer:replace_clutter"
    pool: str
    """The chip set that supplies the clutter."""
    copies: Annotated[int, Field(ge=1, le=1000)] = 1
    """The number of copies per chip, each with different clutter."""
    level: Literal["auto", "stored", "background"] = "auto"
    """The clutter's brightness: as `stored`, or matched to the chip's `background`. `auto` selects `stored` for
    grey-level clutter on the same scale as the chips."""
    signal_to_clutter_db: float | None = None
    """The ratio of the target's mean power to the clutter's."""
    seed: Seed = 0
    """The random seed for assigning clutter to chips."""


class Probe(Step):
    """Masks out the vehicle, to measure a network's accuracy without it."""

    code = "saraug.augment.probe:hide_target"
    keep: Literal["background", "outline"]
    """What remains visible: the `background` only, or also the `outline` of the mask."""


class Crop(Step):
    """Crops the centre of each chip."""

    code = "saraug.augment.crop:crop_chips"
    size_px: Annotated[int, Field(ge=8)]
    """The side length of the square crop."""


class Custom(Step):
    """Applies [your own function](../docs/python.md#your-own-code-in-the-workflow) to the chips."""

    code = "saraug.augment.custom:apply_custom_function"
    function: Annotated[str, Field(pattern=f"^{IMPORT_PATH}$")]
    """The function's import path, as `module:name`."""
    options: dict[str, Any] = {}
    """The function's keyword arguments."""


STEPS: dict[str, type[Step]] = {
    "select": Select,
    "split": Split,
    "pool": Pool,
    "render": Render,
    "balance": Balance,
    "match_tone": MatchTone,
    "contrast": Contrast,
    "gain": Gain,
    "mirror": Mirror,
    "depression": Depression,
    "own_clutter": OwnClutter,
    "rotate": Rotate,
    "poses": Poses,
    "segment": Segment,
    "transfer": Transfer,
    "probe": Probe,
    "crop": Crop,
    "custom": Custom,
}
