"""Specs of the jobs that train a model, score it, and check its sets for data leakage."""

from dataclasses import dataclass

from saraug.settings.learning import DetectorChoice, Recipe, SamplingConfig
from saraug.specs.base import Spec, make_unhashed_field


@dataclass(frozen=True)
class SavedModel[Input]:
    # A directory that contains model.safetensors.
    model: Input
    # The path as written in the config, for error messages.
    path: str = make_unhashed_field()


@dataclass(frozen=True, kw_only=True)
class TrainingSets[Input]:
    chips: list[Input]
    # Measured chips that replace the fraction `measured_fraction` (the paper's K) of `chips`.
    measured: list[Input]
    outliers: list[Input]
    clutter: list[Input]
    start_from: SavedModel[Input] | None


@dataclass(frozen=True, kw_only=True)
class TrainSpec[Input](Spec):
    kind = "models"
    function = "saraug.jobs.train:train_model"
    sets: TrainingSets[Input]
    steps_like: list[Input]
    network: str
    objective: str
    recipe: Recipe
    sampling: SamplingConfig
    device: str
    save_every_s: float = make_unhashed_field()


@dataclass(frozen=True)
class ScoredSet[Input]:
    chips: list[Input]
    attack_epsilon: float | None = None


@dataclass(frozen=True, kw_only=True)
class FittingInputs[Input]:
    """Inputs for fitting the detectors and setting TTA after training. A saved model already contains both."""

    chips: list[Input]
    measured: list[Input]
    average_shifts: bool
    detectors: list[DetectorChoice]


@dataclass(frozen=True, kw_only=True)
class DeploymentInputs[Input]:
    """The detector to save with the model, and the inputs for calibrating its threshold."""

    # One of the fitted detectors, or None to keep a saved model's detector.
    detector: DetectorChoice | None
    tpr: float
    # If empty, the threshold is calibrated on the validation chips, read unaugmented from `source_datasets`.
    calibration: list[Input]
    source_datasets: list[Input]


@dataclass(frozen=True, kw_only=True)
class ScoreSpec[Input](Spec):
    kind = "scores"
    function = "saraug.jobs.score:score_model"
    model: Input
    # Keyed by `test/<name>`, `holdout/<name>` or `ood/<name>`.
    sets: dict[str, ScoredSet[Input]]
    fitting: FittingInputs[Input] | None
    deployment: DeploymentInputs[Input] | None
    # Import paths of the user code that the config names, which a model file is therefore allowed to load.
    trusted: list[str]
    device: str


@dataclass(frozen=True, kw_only=True)
class AuditCase[Input]:
    """Every chip set that any seed of one training set can train on, and every chip set that it is scored on."""

    name: str
    holdout: list[str]
    measured_fraction: float
    # For a saved model that is only scored, `chips` is empty and `start_from` is the model.
    training: TrainingSets[Input]
    unlabelled: list[Input]
    transductive: bool
    scored_sets: dict[str, list[Input]]
    calibration: list[Input]


@dataclass(frozen=True, kw_only=True)
class AuditSpec[Input](Spec):
    kind = "audits"
    function = "saraug.jobs.audit:audit_experiment"
    cases: list[AuditCase[Input]]
    experiment: str = make_unhashed_field()
