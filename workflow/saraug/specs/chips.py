"""Specs of the jobs that derive chip sets from chip sets."""

from dataclasses import dataclass
from typing import Any

from saraug.settings.steps import Fit
from saraug.specs.base import Spec


@dataclass(frozen=True, kw_only=True)
class FitSpec[Input](Spec):
    kind = "estimates"
    function = "saraug.jobs.estimate:estimate_phase_history"
    chips: list[Input]
    fit: Fit


@dataclass(frozen=True)
class PlannedStep[Input]:
    # The step's name and settings, in config syntax.
    entry: dict[str, Any]
    # Additional chip sets that the step reads, keyed by the setting that names each.
    references: dict[str, list[Input]]


@dataclass(frozen=True, kw_only=True)
class StepsSpec[Input](Spec):
    kind = "chips"
    function = "saraug.jobs.steps:run_steps"
    chips: list[Input]
    steps: list[PlannedStep[Input]]
