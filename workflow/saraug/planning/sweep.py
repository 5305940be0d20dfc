"""Expands `overrides`, `sweep` and `ablate`, whose dotted keys address a recipe, a training set or a step."""

from dataclasses import dataclass, field
from functools import reduce
from itertools import product
from math import prod
from typing import Any

from saraug.errors import InputError, suggest_name
from saraug.planning.chips import STEP_NAMES
from saraug.settings.config import ChipSet, Config, merge_values
from saraug.settings.experiments import Experiment, TrainSet
from saraug.settings.learning import Recipe

TRAIN_SET_KEYS = ("per_class", "measured_fraction")
ABLATION_COLUMN, NO_ABLATION = "ablated", "nothing"
MAX_SWEEP_POINTS = 10_000


@dataclass(frozen=True)
class SweepPoint:
    """One combination of an experiment's swept values."""

    recipe_overrides: dict[str, Any] = field(default_factory=dict)
    train_set_overrides: dict[str, Any] = field(default_factory=dict)
    # Only the chip sets whose steps are overridden.
    chipsets: dict[str, ChipSet] = field(default_factory=dict)
    # The additional columns of the metrics.
    columns: dict[str, Any] = field(default_factory=dict)


def apply_overrides(values: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Merge `overrides` into a copy of `values`. `fresh.turn_deg: 5` is shorthand for `fresh: {turn_deg: 5}`."""
    for key, value in overrides.items():
        values = merge_values(values, reduce(lambda inner, part: {part: inner}, reversed(str(key).split(".")), value))
    return values


def expand_sweep(config: Config, experiment: Experiment, train_set: TrainSet, key_path: str) -> list[SweepPoint]:
    """Return the distinct sweep points of `train_set`. The first is the control for the others."""
    axes, ablate = experiment.sweep | train_set.sweep, experiment.ablate | train_set.ablate
    if (count := prod(map(len, axes.values())) * (len(ablate) + 1)) > MAX_SWEEP_POINTS:
        raise InputError(f"{key_path}.sweep has {count:,} combinations. List at most {MAX_SWEEP_POINTS:,}.")
    if shared_keys := axes.keys() & ablate.keys():
        raise InputError(f"{key_path}: `{shared_keys.pop()}` is in both `sweep` and `ablate`. Remove it from one.")
    ablations: dict[str, dict[str, Any]] = {NO_ABLATION: {}}
    ablations |= {f"{key} = {_format_value(value)}": {key: value} for key, value in ablate.items()}
    points = {}
    for values, (label, ablation) in product(product(*axes.values()), ablations.items()):
        swept = dict(zip(axes, values, strict=True))
        columns = {key: _format_value(swept[key]) for key in swept} | ({ABLATION_COLUMN: label} if ablate else {})
        points[tuple(columns.values())] = _build_point(config, swept | ablation, columns, key_path)
    return list(points.values())


def _build_point(config: Config, overrides: dict[str, Any], columns: dict[str, Any], key_path: str) -> SweepPoint:
    point = SweepPoint(columns=columns)
    for key, value in overrides.items():
        if key.partition(".")[0] in Recipe.model_fields:
            point.recipe_overrides[key] = value
        elif key in TRAIN_SET_KEYS:
            point.train_set_overrides[key] = value
        elif name := max((name for name in config.chipsets if key.startswith(f"{name}.")), key=len, default=""):
            chipset = point.chipsets.get(name, config.chipsets[name])
            point.chipsets[name] = _override_step(chipset, key.removeprefix(f"{name}."), value, name, key_path)
        else:
            suggestion = suggest_name(key.split(".")[0], [*Recipe.model_fields, *TRAIN_SET_KEYS, *config.chipsets])
            raise InputError(f"{key_path}: '{key}' is neither a recipe key nor CHIPSET.STEP.KEY. {suggestion}")
    return point


def _override_step(chipset: ChipSet, step_key: str, value: Any, name: str, key_path: str) -> ChipSet:
    """Return a copy of `chipset` in which `step_key`, of the form STEP.KEY, is set to `value`."""
    step_name, _, key = step_key.partition(".")
    step_names = [STEP_NAMES[type(step)] for step in chipset.steps]
    if step_names.count(step_name) > 1:
        raise InputError(f"{key_path}: {name} has several `{step_name}` steps. Move one to a separate chip set.")
    if step_name not in step_names or not key:
        choices = ", ".join(step_names) or "it has none"
        raise InputError(f"{key_path}: write {name}.STEP.KEY, with one of its steps: {choices}.")
    steps, index = list(chipset.steps), step_names.index(step_name)
    values = apply_overrides(steps[index].to_dict(), {key: value})
    steps[index] = steps[index].validate_config(values, f"{key_path}: {name}.{step_name}")
    return chipset.model_copy(update={"steps": steps})


def _format_value(value: Any) -> str | int | float:
    """Normalize `value` for a metrics column. Numeric strings, such as YAML's 1e-3 or `--config` values, are parsed."""
    if isinstance(value, list):
        return f"[{', '.join(str(_format_value(item)) for item in value)}]"
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    try:
        number = float(value)
    except TypeError, ValueError:
        return str(value)
    return int(number) if number.is_integer() else number
