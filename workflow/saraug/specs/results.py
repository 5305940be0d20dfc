"""Specs of the jobs that measure chip sets and that summarize an experiment's scores."""

from dataclasses import dataclass, field
from typing import Any

from saraug.settings.experiments import Fidelity, Presentation
from saraug.specs.base import Spec

# The columns of every metrics table, and those that OOD experiments add.
METRIC_COLUMNS = ["model", "objective", "train_set", "test_set", "seed", "metric", "value"]
OOD_COLUMNS = ["holdout", "detector", "ood_set"]


@dataclass(frozen=True, kw_only=True)
class FidelitySpec[Input](Spec):
    kind = "measurements"
    function = "saraug.jobs.fidelity:measure_fidelity"
    estimate: list[Input]
    fidelity: Fidelity


@dataclass(frozen=True, kw_only=True)
class MaskOverlapSpec[Input](Spec):
    kind = "measurements"
    function = "saraug.jobs.mask_overlap:measure_mask_overlap"
    chips: list[Input]


@dataclass(frozen=True, kw_only=True)
class BackgroundSpec[Input](Spec):
    kind = "measurements"
    function = "saraug.jobs.background:measure_background_levels"
    sets: dict[str, list[Input]]


@dataclass(frozen=True)
class RunLabels:
    """The labels that identify one run of an experiment in the tables."""

    model: str
    objective: str
    train_set: str
    seed: int
    holdout: list[str]
    # The detectors whose metrics are reported.
    detectors: list[str]
    # The run's value of each key that the experiment sweeps.
    swept: dict[str, Any] = field(default_factory=dict, kw_only=True)
    # True if the model was fitted to the test chips, without their labels.
    transductive: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class PlannedRun[Input](RunLabels):
    # The training job's artifact, or None for a saved model.
    training: Input | None
    scores: Input
    # The published file name in models/, or None if the model gets no threshold.
    model_file: str | None


@dataclass(frozen=True, kw_only=True)
class SummarySpec[Input](Spec):
    kind = "results"
    function = "saraug.jobs.summarize:summarize_experiment"
    name: str
    # A dependency that is never read: the audit job fails if the sets overlap.
    audit: Input | None
    runs: list[PlannedRun[Input]]
    measurements: list[Input]
    # For each training set, the training sets that it is compared with.
    controls: dict[str, list[str]]
    # The training sets whose chips contain no target pixels.
    probes: list[str]
    gallery_sets: dict[str, list[Input]]
    presentation: Presentation
    # A description of each data set.
    dataset_descriptions: list[str]
    simulated: bool
    stand_in: bool
    # An entry of published.yaml, plus `edited` and `stand_ins` (protocol changes), or `shape_only` for stand-in data.
    published: dict[str, Any] | None
