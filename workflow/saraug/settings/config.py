"""The top-level config: the defaults, the preset and the user's values, merged in that order and then validated."""

from copy import deepcopy
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BeforeValidator, Field, SerializeAsAny, StringConstraints

from saraug.errors import InputError, suggest_name
from saraug.locations import WORKFLOW_DIRECTORY
from saraug.settings.base import Name, Names, NonNegative, Settings
from saraug.settings.data import Simulation
from saraug.settings.experiments import Experiment
from saraug.settings.files import read_config
from saraug.settings.learning import DetectorConfig, Recipe
from saraug.settings.sources import Dataset
from saraug.settings.steps import STEPS, Step

CONFIG_DIRECTORY = WORKFLOW_DIRECTORY / "config"


def _parse_step(entry: Any) -> Step:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise ValueError("a step must be a name, or one name with its settings, such as `- render: {mode: qpm}`.")
    [(name, values)] = entry.items()
    if name not in STEPS:
        raise ValueError(f"'{name}' is not a step. {suggest_name(str(name), STEPS)}")
    return STEPS[name].validate_config(values or {}, name)


class ChipSet(Settings):
    """Chips derived from other chips by a list of steps."""

    parents: Names = Field(alias="from")
    """The input data set or chip set, or a list of them to concatenate."""
    steps: list[Annotated[SerializeAsAny[Step], BeforeValidator(_parse_step)]] = []
    """The steps to apply, in order, such as `[segment, {transfer: {pool: grass}}]`."""


class Config(Settings):
    preset: str
    """The [preset](../docs/presets.md) that your values override: `demo`, `subset`, `sample`, `paper` or `none`.
    Defaults to `none` if the config sets a data set's `path`, otherwise to `demo`."""
    title: str = ""
    """The report's heading. By default it names the preset or your data."""
    data_dir: str
    """The base directory of the data sets' relative paths."""
    cache_dir: str | None = None
    """The directory that caches downloads. Defaults to the user cache directory, such as `~/.cache/saraug`."""
    results_dir: Annotated[str, Field(pattern=r"^[^{}]+$")]
    """The output directory. Defaults to `results/<preset>`."""
    seeds: Annotated[int, Field(ge=1, le=1000)]
    """The number of training runs per model, with seeds 0, 1 and so on. `sample` and `paper` use 10; `demo` uses 1, and
    3 for `pose`. A value that you set applies to all of the preset's experiments."""
    device: Annotated[str, StringConstraints(to_lower=True, pattern=r"(?i)^(auto|cpu|cuda(:\d+)?)$")]
    """The device for training and scoring: `auto`, `cpu`, `cuda` or `cuda:N`."""
    save_every_s: NonNegative
    """The minimum interval, in seconds, between the checkpoints from which an interrupted training run resumes. It does
    not affect results."""
    simulation: Simulation | None = None
    """Simulates all data sets instead of reading them, as the demo does."""
    datasets: dict[Name, Dataset] = {}
    """The input files, by name."""
    chipsets: dict[Name, ChipSet] = {}
    """The chip sets derived from the data sets, by name."""
    recipes: dict[Name, Recipe] = {}
    """The training hyperparameters, by name."""
    detectors: dict[Name, DetectorConfig] = {}
    """Modified or additional out-of-distribution (OOD) detectors, by name."""
    experiments: dict[Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")], Experiment] = {}
    """The grids of models to train and score, by name."""


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the trusted YAML file at `path`."""
    return yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}


def merge_values(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `base` updated with `overrides`: mappings merge recursively, null deletes, and other values replace."""
    merged = dict(base)
    for raw_key, value in overrides.items():
        key = raw_key if raw_key in merged or str(raw_key) not in merged else str(raw_key)
        # Snakemake passes nested `--config` values as strings.
        if value is None or (isinstance(value, str) and value == "null"):
            merged.pop(key, None)
        elif isinstance(value, dict):
            merged[key] = merge_values(merged[key] if isinstance(merged.get(key), dict) else {}, value)
        else:
            merged[key] = value
    return merged


def merge_with_preset(overrides: dict[str, Any]) -> dict[str, Any]:
    """Return the unvalidated values of the defaults, the preset and `overrides`."""
    preset = str(overrides.get("preset") or _infer_preset(overrides)).lower()
    values = deepcopy(_read_preset(preset))
    if overrides.get("seeds"):
        # The user's `seeds` takes precedence over the preset's per-experiment values.
        for experiment in values.get("experiments", {}).values():
            experiment.pop("seeds", None)
    return {"results_dir": f"results/{preset}", **merge_values(values, overrides), "preset": preset}


def _infer_preset(overrides: dict[str, Any]) -> str:
    """Return "none" if `overrides` sets a data set's `path` and no `simulation`, otherwise "demo"."""
    datasets = overrides.get("datasets")
    if not isinstance(datasets, dict) or overrides.get("simulation"):
        return "demo"
    return "none" if any(isinstance(dataset, dict) and "path" in dataset for dataset in datasets.values()) else "demo"


@cache
def _read_preset(preset: str) -> dict[str, Any]:
    preset_paths = {path.stem: path for path in (CONFIG_DIRECTORY / "presets").glob("*.yaml")}
    if preset not in preset_paths:
        raise InputError(f"preset: '{preset}' is not defined. {suggest_name(preset, preset_paths)}")
    preset_values = read_config(preset_paths[preset])
    studies = [read_config(CONFIG_DIRECTORY / "studies" / f"{name}.yaml") for name in preset_values.pop("studies", [])]
    return reduce(merge_values, (*studies, preset_values), read_config(CONFIG_DIRECTORY / "defaults.yaml"))


def load_config(overrides: dict[str, Any]) -> Config:
    """Merge `overrides` with its preset and validate the result. Raises `InputError` for an invalid config."""
    return Config.validate_config(merge_with_preset(overrides))
