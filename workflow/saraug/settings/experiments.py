"""Experiment settings: a grid of training runs, and measurements that need no model."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from saraug.settings.base import AsList, Count, Fraction, Name, Names, Numbers, Positive, Settings
from saraug.settings.learning import SELF_CALIBRATING_DETECTOR, ModelName, ObjectiveName
from saraug.settings.steps import Fit
from saraug.settings.unlabelled import Unlabelled

ChipsShorthand = BeforeValidator(lambda value: {"chips": value} if isinstance(value, str) else value)


class AllOfSize(Settings):
    """Expands to every combination of `all_of_size` classes from `among`."""

    all_of_size: Count
    """The number of classes per hold-out."""
    among: Names
    """The classes to combine."""


Holdouts = list[AllOfSize | Names]


class VariationSettings(Settings):
    """The keys shared by an experiment and its training sets."""

    overrides: dict[str, Any] = {}
    """Recipe values to override, such as `epochs: 20` or `fresh.turn_deg: 0`. Values nested under a model, an
    objective, `model+objective` or `all` apply to the matching training runs."""
    sweep: dict[str, Annotated[list[Any], AsList, Field(min_length=1)]] = {}
    """Lists of values; every combination is trained. Each key is a recipe key, `per_class`, `measured_fraction` or
    `CHIPSET.STEP.KEY`, and becomes a column of the metrics."""
    ablate: dict[str, Any] = {}
    """Keys as in `sweep`, with one value each. Each key is changed in a separate training run, and compared with an
    unchanged baseline."""


class TrainSet(VariationSettings):
    """The training data for one row of an experiment. A chip set's name is shorthand for `{chips: NAME}`."""

    chips: str
    """The data set or chip set to train on."""
    per_class: Count | None = None
    """The number of training chips per class, resampled for each seed."""
    measured: str | None = None
    """Measured chips, of which the fraction `measured_fraction` replace synthetic chips."""
    measured_fraction: Fraction = 0
    """The fraction of `measured` to use: the paper's K."""
    outliers: str | None = None
    """Chips outside the known classes, for the objectives `oe` and `advoe`."""
    unlabelled: Annotated[Unlabelled, ChipsShorthand] | None = None
    """Unlabelled chips on which the model is then fine-tuned."""
    steps_like: str | None = None
    """Another training set, whose number of optimizer steps this one matches so that it is a fair control."""
    seeds: Count | None = None
    """The maximum number of seeds."""
    recipe: str | None = None
    """Overrides the experiment's `recipe`."""
    models: Annotated[list[ModelName], AsList] | None = None
    """Trains only these of the experiment's models."""
    objectives: Annotated[list[ObjectiveName], AsList] | None = None
    """Trains only these of the experiment's objectives."""
    holdouts: Holdouts | None = None
    """Overrides the experiment's `holdouts`."""
    test_sets: Names | None = None
    """Scores only these of the experiment's test sets."""
    ood_sets: list[str] | None = None
    """Scores only these of the experiment's OOD sets."""


class TestSet(Settings):
    """The evaluation data. A chip set's name is shorthand for `{chips: NAME}`."""

    chips: str
    """The data set or chip set to score."""
    holdout_chips: str | None = None
    """A different chip set that supplies the held-out classes."""
    attack_epsilon: Positive | None = None
    """Perturbs each chip with 10 steps of PGD before scoring, by at most this many grey levels out of 255."""


class Budget(Settings):
    """Restricts the grid for an expensive model, objective or `model+objective`."""

    seeds: Count | None = None
    """The maximum number of seeds."""
    objectives: Annotated[list[ObjectiveName], AsList] | None = None
    """Trains only these objectives."""
    train_sets: Names | None = None
    """Trains only on these training sets."""
    holdouts: Holdouts | None = None
    """Trains only these hold-outs."""


class Deploy(Settings):
    """How the models in `models/` reject unknown objects."""

    detector: str = SELF_CALIBRATING_DETECTOR
    """The OOD detector saved with the model."""
    tpr: Annotated[float, Field(gt=0, le=1)] = 0.95
    """The target true positive rate: the fraction of known-class chips that the threshold should accept."""
    calibrate_on: str | None = None
    """A chip set of known classes on which to calibrate the threshold, instead of the training chips."""


class Plot(Settings):
    """A chart of the experiment's metrics."""

    x: str
    """The metrics column on the x-axis."""
    hue: str | None = None
    """The metrics column that sets the colour."""
    where: dict[str, Names] = {}
    """Shows only the rows whose columns have these values."""
    holdout_size: Count | None = None
    """Shows only the hold-outs of this many classes."""


class Gallery(Settings):
    """A grid of example chips."""

    rows: dict[str, str]
    """Maps each row's caption to the chip set that it shows."""
    columns: Annotated[int, Field(ge=1, le=12)] = 6
    """The number of chips per row."""
    classes: Names | None = None
    """Shows only these classes."""


class Fidelity(Settings):
    """Compares synthesised poses with the chips measured at the same azimuths."""

    chips: str
    """Complex chips that include views of each vehicle `offsets_deg` apart."""
    offsets_deg: Numbers = [1, 2, 3, 4, 5, 6]
    """The azimuth offsets to score."""
    tolerance_deg: Positive = 0.25
    """The maximum difference between an offset and the azimuth separation of a pair of chips."""
    fit: Fit = Fit()
    """As in the step `poses`."""
    rotation_share: Fraction = 0.5
    """As in the step `poses`."""


class Presentation(Settings):
    """The experiment keys that do not affect any model's scores."""

    title: str = ""
    """The experiment's heading in the report."""
    note: str = ""
    """A note shown below the heading."""
    ensemble: bool = False
    """Adds the objective `ensemble`, which averages the class probabilities of all other objectives."""
    details: Annotated[list[str], AsList] = []
    """The training sets reported with confusion matrices, accuracy by view and worst errors. Defaults to the last
    training set."""
    controls: dict[str, Names] = {}
    """Maps a training set to the training sets that it is compared with. The default is the first training set that
    shares a test set with it, and any whose `steps_like` names it."""
    plots: dict[Name, Plot] = {}
    """Charts for the report, by name."""
    galleries: dict[Name, Gallery] = {}
    """Grids of example chips for the report, by name."""


class Experiment(Presentation, VariationSettings):
    """Trains `models` × `objectives` × `train_sets` × `holdouts` × seeds. Its name is a target of `saraug run`."""

    published: str | None = None
    """The entry of `published.yaml` whose results are shown beside this experiment's."""
    recipe: str = "default"
    """The entry of `recipes` to train with."""
    seeds: Annotated[int, Field(ge=1, le=1000)] | None = None
    """The number of training runs per model. Overrides the top-level `seeds`."""
    models: Annotated[list[ModelName], AsList, Field(min_length=1)] = ["compact"]
    """The network architectures: `smpl`, `aconvnet`, `resnet18`, `heiligers`, `compact`, `compact_deep`,
    `compact_ground`, or your own as `module:name`."""
    objectives: Annotated[list[ObjectiveName], AsList, Field(min_length=1)] = ["lsm"]
    """The loss functions: `ce` (cross-entropy), `lsm` (label smoothing), `mixup`, `cosine`, `at` (adversarial
    training), `oe` (outlier exposure) or `advoe` (`at` and `oe`)."""
    budget: dict[str, Budget] = {}
    """Restricts the grid. Each key is `all`, a model, an objective or `model+objective`. `subset` uses it to limit
    expensive training runs; `budget: null` removes the limits."""
    train_sets: dict[Name, Annotated[TrainSet, ChipsShorthand]] = {}
    """The training sets, by the name shown in the tables."""
    checkpoint: str | None = None
    """The path of a saved model to score, instead of training one."""
    test_sets: dict[Name, Annotated[TestSet, ChipsShorthand]] = {}
    """The test sets, by the name shown in the tables."""
    transductive: bool = False
    """Allows scoring on chips that a model used as unlabelled training data. The tables mark those results."""
    holdouts: Holdouts = []
    """Classes excluded from training, which the model should then reject. Each entry is a class, a list of classes, or
    `{all_of_size: 2, among: [a, b, c]}`."""
    ood_sets: dict[Name, str] = {}
    """Chip sets of unknown objects that the model should reject, by the name shown in the tables."""
    detectors: Annotated[list[str], AsList] = []
    """The OOD detectors scored on the hold-outs and OOD sets. Defaults to `deploy.detector`."""
    deploy: Deploy = Deploy()
    """How the models in `models/` reject unknown objects."""
    fidelity: Fidelity | None = None
    """Scores synthesised poses against measured chips. It trains no model."""
    mask_overlap: str | None = None
    """A chip set with reference masks, against which the automatic masks are scored. It trains no model."""
    background_levels: dict[Name, str] = {}
    """Chip sets whose background brightness is measured per class, by name. It trains no model."""
