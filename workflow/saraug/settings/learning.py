"""Training recipes and detectors."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_serializer

from saraug.errors import InputError, suggest_name
from saraug.settings.base import IMPORT_PATH, Count, Fraction, NonNegative, Positive, Seed, Settings
from saraug.settings.networks import ARCHITECTURES

# Each built-in network's import path.
MODELS = {name: architecture.builder for name, architecture in ARCHITECTURES.items()}

_ATTACK_KEYS = ("epsilon", "attack_steps")
# Each objective's import path, and the recipe keys that only it reads. Other objectives' keys stay out of its hash.
OBJECTIVES = {
    "ce": ("saraug.learning.training.objectives.plain:compute_ce_loss", ()),
    "lsm": ("saraug.learning.training.objectives.plain:compute_lsm_loss", ("label_smoothing",)),
    "cosine": ("saraug.learning.training.objectives.plain:compute_cosine_loss", ()),
    "mixup": ("saraug.learning.training.objectives.mixup:compute_mixup_loss", ("mixup_alpha",)),
    "at": ("saraug.learning.training.objectives.adversarial:compute_at_loss", _ATTACK_KEYS),
    "oe": ("saraug.learning.training.objectives.exposure:compute_oe_loss", ("outlier_weight",)),
    "advoe": ("saraug.learning.training.objectives.adversarial:compute_advoe_loss", ("outlier_weight", *_ATTACK_KEYS)),
}

# Gradient clipping by objective. The cosine loss's gradient grows as the logits shrink, and they start near zero.
GRADIENT_LIMITS = {"cosine": 10.0}


def takes_outliers(objective: str) -> bool:
    """Check whether `objective` trains on outliers."""
    return "outlier_weight" in OBJECTIVES[objective][1]


# Each built-in detector's options, with their defaults.
DETECTORS: dict[str, dict[str, float]] = {
    "softmax": {},
    "odin": {"temperature": 1000.0, "perturbation": 0.0},
    "mahalanobis": {"perturbation": 0.0},
    "energy": {"temperature": 1.0},
    "knn": {"neighbours": 1.0},
    "nearest_view": {},
    "combined": {},
    "spacing": {},
    "grey_levels": {},
}
# The class of each, in the module of its name.
DETECTOR_CLASSES = {
    "softmax": "SoftmaxDetector",
    "odin": "OdinDetector",
    "mahalanobis": "MahalanobisDetector",
    "energy": "EnergyDetector",
    "knn": "KnnDetector",
    "nearest_view": "NearestViewDetector",
    "combined": "CombinedDetector",
    "spacing": "NormalizedKnnDetector",
    "grey_levels": "GreyLevelsDetector",
}
# The detector that uses no network, which is reported beside all others.
BASELINE_DETECTOR = "grey_levels"
# The detector whose threshold needs no validation split, and the default split of the others.
SELF_CALIBRATING_DETECTOR, VALIDATION_FRACTION = "spacing", 0.1


def _build_name_validator(names: Any, allow_import_path: bool) -> AfterValidator:
    def validate_name(name: str) -> str:
        if allow_import_path and re.fullmatch(IMPORT_PATH, name):
            return name
        if name.lower() not in names:
            raise ValueError(f"'{name}' is not known. {suggest_name(name, names)}")
        return name.lower()

    return AfterValidator(validate_name)


ModelName = Annotated[str, _build_name_validator(MODELS, allow_import_path=True)]
ObjectiveName = Annotated[str, _build_name_validator(OBJECTIVES, allow_import_path=False)]
DetectorName = Annotated[str, _build_name_validator(DETECTORS, allow_import_path=True)]


class OnlineAugmentationConfig(Settings):
    """Online augmentation, sampled for every batch. With `auto`, omitted keys are selected from the chips."""

    auto: bool = False
    """Selects the omitted keys from the training chips, instead of using the defaults here."""
    shift_px: Annotated[int, Field(ge=0)] = 0
    """Offsets the crop from the centre by up to this many pixels."""
    clutter_pool: str | None = None
    """A chip set of clutter to put the vehicles in. It needs masks."""
    clutter_share: Fraction = 1
    """The probability that a chip gets its background from `clutter_pool`."""
    zoom: tuple[Positive, Positive] = (1, 1)
    """Scales the image by a factor in this range."""
    turn_deg: Annotated[float, Field(ge=0, le=180)] = 0
    """Rotates the vehicle by up to this angle. With masks, its shadow still points away from the radar."""
    erase_px: Annotated[int, Field(ge=0)] = 0
    """Covers a square of this side with background, so that no single part of the vehicle decides the class."""
    speckle_share: Fraction = 0
    """The probability that a chip gets new speckle."""
    glint_share: Fraction = 0
    """The probability that a chip gets a saturated point with sidelobes."""
    gamma: tuple[Positive, Positive] = (1, 1)
    """Raises the grey levels to a power in this range, which changes the contrast."""
    target_gamma: tuple[Positive, Positive] = (1, 1)
    """The same for the target alone. It needs masks."""
    gain_db: Annotated[float, Field(ge=0, le=100)] = 0
    """Brightens or darkens the chip by up to this much."""
    mirror_share: Fraction = 0
    """The probability that a chip is flipped in cross-range."""
    pose_deg: Annotated[float, Field(ge=0, le=30)] = 0
    """Samples poses synthesised up to this far in azimuth. It needs complex chips with a geometry."""
    depression_share: Fraction = 0
    """The probability that a chip is re-rendered at another depression. It needs masks."""
    depression_deg: tuple[float, float] = (-4, 18)
    """The range of that change, in degrees from the chip's own depression."""
    swap_share: Fraction = 0
    """The probability that a vehicle is put on the background of another training chip. It needs masks."""
    terrain_share: Fraction = 0
    """The probability that such a background also gets patches, borders and foliage."""

    @property
    def needs_masks(self) -> bool:
        return bool(self.swap_share or self.depression_share or self.target_gamma != (1, 1))

    @model_serializer(mode="wrap")
    def _serialize_explicit_keys(self, dump: Any) -> dict[str, Any]:
        """With `auto`, an omitted key differs from one that is set to its default."""
        return {key: value for key, value in dump(self).items() if not self.auto or key in self.model_fields_set}


class Recipe(Settings):
    """How a network is trained."""

    epochs: Count = 60
    """The number of passes over the training chips."""
    min_epoch_chips: Count = 1
    """A smaller training set is repeated until an epoch has this many chips."""
    batch_size: Annotated[int, Field(ge=2)] = 128
    """The number of chips per optimizer step."""
    learning_rate: Positive = 1e-3
    """Adam's peak learning rate."""
    schedule: Literal["step", "one_cycle"] = "step"
    """`step` takes a tenth of the rate for the last sixth of the epochs. `one_cycle` rises, then falls."""
    weight_decay: NonNegative = 0
    """The weight decay coefficient."""
    crop_px: Annotated[int, Field(ge=16, le=1024)] | None = None
    """The side of the central crop that the network sees. Unset, it is [chosen from the training
    chips](../docs/data.md#sizes), and is 64 on MSTAR."""
    noise: NonNegative = 0
    """The standard deviation of Gaussian noise on the 0..1 image: the paper's "Gaus"."""
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0
    """The dropout rate: the paper's "Drop". With 0, `aconvnet` keeps its own 0.5."""
    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.1
    """For `lsm`: the fraction of each label that goes to the wrong classes."""
    mixup_alpha: Positive = 0.1
    """For `mixup`: the α of the beta distribution that blends two chips."""
    epsilon: Positive = 2
    """For `at` and `advoe`: the attack's largest change to a pixel, in grey levels of 255."""
    attack_steps: Count = 7
    """For `at` and `advoe`: the attack's number of PGD steps."""
    outlier_weight: NonNegative = 0.5
    """For `oe` and `advoe`: λ, the weight of the outliers in the loss."""
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0
    """The fraction of chips in the validation split, which sets the threshold. Above 0, the model is written to
    `models/`."""
    start_from: str | None = None
    """A saved model whose weights the training starts from. Its last layer is dropped if the classes differ."""
    fresh: OnlineAugmentationConfig | None = None
    """Online augmentation, [sampled for every batch](../docs/methods.md#our-recipe)."""
    simulated: bool = False
    """Tells `fresh.auto` that the training chips are simulated, and the test chips are measured."""
    deep: bool = False
    """Trains `compact` with the Muon optimizer: as `compact_ground` where `fresh` uses masks and a class has under 40
    chips, and else as `compact_deep`. Other networks stay as they are."""
    threshold: bool = False
    """Sets a threshold for rejecting unknown objects, and writes the model to `models/`. Detectors other than `spacing`
    use a tenth of the chips as a validation split."""
    average_shifts: bool = False
    """Scores a chip as the mean over five small shifts. With the `spacing` detector, a chip whose unshifted pass is
    confident skips the others. Changing it needs no retraining."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The floating-point format of training. `auto` is `bfloat16` where the hardware has it, else `float32`."""
    threads: Count = 1
    """The thread count of one training run. It is never taken from `--cores`, because it changes the arithmetic."""

    def with_calibration_split(self, detector: str) -> Self:
        """Return the recipe with a validation split, if it asks for a threshold and `detector` needs one."""
        needs_split = self.threshold and detector != SELF_CALIBRATING_DETECTOR and not self.validation_fraction
        return self.model_copy(update={"validation_fraction": VALIDATION_FRACTION}) if needs_split else self


class SamplingConfig(Settings):
    """How one training run samples its chips from a training set."""

    holdout: list[str] = []
    per_class: Count | None = None
    measured_fraction: Fraction = 0
    validation_fraction: Fraction = 0
    seed: Seed = 0


class DetectorConfig(Settings):
    """A detector scores how much a chip is like the training chips. The built-in ones need no entry."""

    method: DetectorName | None = None
    """A built-in detector, or your own as `module:name`. Unset, it is the entry's name."""
    options: dict[str, Any] = {}
    """Values for the method's options."""


class DetectorChoice(Settings):
    """A detector with its name in result tables, and its options including the defaults."""

    name: str
    # A built-in detector's name, or the user's import path.
    method: str
    options: dict[str, Any] = {}

    @classmethod
    def from_config(cls, name: str, entry: DetectorConfig) -> Self:
        """Resolve and validate the config's `entry` at `detectors.<name>`."""
        method = entry.method or name
        if ":" in method:
            return cls(name=name, method=method, options=entry.options)
        if method not in DETECTORS:
            raise InputError(f"detectors.{name}.method: '{method}' is not defined. {suggest_name(method, DETECTORS)}")
        options = dict(DETECTORS[method])
        for key, value in entry.options.items():
            if key not in options:
                raise InputError(f"detectors.{name}.options: '{key}' is not defined. {suggest_name(key, options)}")
            if not re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", str(value)) or (
                key != "perturbation" and not float(value)
            ):
                raise InputError(f"detectors.{name}.options.{key} is {value!r}. Write a positive number.")
            options[key] = float(value)
        return cls(name=name, method=method, options=options)

    @property
    def import_path(self) -> str:
        """The import path of the detector's class."""
        class_name = DETECTOR_CLASSES.get(self.method)
        return f"saraug.learning.detectors.{self.method}:{class_name}" if class_name else self.method
