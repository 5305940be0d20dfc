"""Plans the artifacts of data sets and chip sets."""

from collections.abc import Callable
from copy import copy
from pathlib import Path

from saraug.errors import InputError, suggest_name
from saraug.planning.datasets import plan_ingest
from saraug.planning.labels import ArtifactLabels
from saraug.settings import steps
from saraug.settings.config import ChipSet, Config
from saraug.specs.chips import FitSpec, PlannedStep, StepsSpec
from saraug.specs.raw import ImportSpec
from saraug.store.artifact import Artifact
from saraug.store.fingerprint import compute_file_digest

STEP_NAMES = {step_type: name for name, step_type in steps.STEPS.items()}
# Step settings that name another chip set. The hash covers that chip set's artifacts, and not its name.
REFERENCE_KEYS = ("pool", "like")
ARTIFACT_KIND_BY_STEP = {"poses": "poses", "contrast": "contrast", "transfer": "clutter", "pool": "clutter"}


def get_entry[Entry](entries: dict[str, Entry], name: str, config_key: str) -> Entry:
    """Return `entries[name]`, or raise an `InputError` that names `config_key` and suggests a valid name."""
    if name not in entries:
        raise InputError(f"{config_key}: '{name}' is not defined. {suggest_name(name, entries)}")
    return entries[name]


class ChipPlanner:
    """Plans the chip sets of `config` in `store`.

    `find_model(path, config_key)` returns the artifact of a model file that an experiment publishes, or None.
    """

    def __init__(self, config: Config, store: Path, find_model: Callable[[Path, str], Artifact | None]) -> None:
        self.config, self.store, self._find_model = config, store, find_model
        # An error message for each planned data set whose files are absent.
        self.missing_datasets: dict[str, str] = {}
        # For each name, the data sets and chip sets that it is derived from, itself included.
        self.lineage: dict[str, set[str]] = {}
        self.labels = ArtifactLabels()
        self._artifacts_by_name: dict[str, list[Artifact]] = {}
        if duplicates := set(config.datasets) & set(config.chipsets):
            raise InputError(f"'{duplicates.pop()}' names both a data set and a chip set. Rename one.")

    def plan_chips(self, name: str, config_key: str, stack: tuple[str, ...] = ()) -> list[Artifact]:
        """Return the artifacts of the data set or chip set `name`: a list, so that joining sets copies nothing.

        `config_key` is where the config refers to `name`. `stack` holds the chip sets being planned, to detect cycles.
        """
        if name in stack:
            raise InputError(f"chipsets.{name} is made from itself ({' → '.join((*stack, name))}). Remove the cycle.")
        if name not in self._artifacts_by_name:
            get_entry({**self.config.datasets, **self.config.chipsets}, name, config_key)
            self.lineage.setdefault(name, {name})
            is_dataset = name in self.config.datasets
            artifacts = [self._plan_dataset(name)] if is_dataset else self._plan_chipset(name, (*stack, name))
            self._artifacts_by_name[name] = artifacts
        if stack:
            self.lineage[stack[-1]] |= self.lineage[name]
        return self._artifacts_by_name[name]

    def replace_chipsets(self, chipsets: dict[str, ChipSet]) -> ChipPlanner:
        """Return a planner that shares this one's data sets and labels, with the definitions in `chipsets` replaced."""
        planner, cached = copy(self), self._artifacts_by_name
        planner.config = self.config.model_copy(update={"chipsets": self.config.chipsets | chipsets})
        planner._artifacts_by_name = {name: cached[name] for name in cached.keys() & self.config.datasets}
        return planner

    def plan_saved_model(self, path: str, config_key: str) -> Artifact:
        """Return the artifact whose model.safetensors is the model at `path`, the value of `config_key`."""
        file = Path(path).expanduser()
        if artifact := self._find_model(file, config_key):
            return artifact
        if not file.is_file():
            raise InputError(f"{config_key}: {path} is not a file. Give a .safetensors file from a results directory.")
        return Artifact.from_spec(
            self.store, "model", ImportSpec(fingerprint=compute_file_digest(file), path=str(file))
        )

    def plan_estimate(self, chips: list[Artifact], fit: steps.Fit) -> Artifact:
        """Return the phase-history estimate of `chips` with the settings `fit`."""
        return Artifact.from_spec(self.store, "fit", FitSpec(chips=chips, fit=fit))

    def _plan_dataset(self, name: str) -> Artifact:
        artifact, missing_message = plan_ingest(self.config, name, self.store)
        if missing_message:
            self.missing_datasets[name] = missing_message.strip()
        self.labels.add_names(artifact.iter_ancestry(), data_set=name)
        return artifact

    def _plan_chipset(self, name: str, stack: tuple[str, ...]) -> list[Artifact]:
        """Merge consecutive steps into one job, except at a contrast step, a pose step or a late selection."""
        chipset, config_key = self.config.chipsets[name], f"chipsets.{name}.from"
        artifacts = [artifact for parent in chipset.parents for artifact in self.plan_chips(parent, config_key, stack)]
        pending: list[steps.Step] = []
        for step in chipset.steps:
            late_selection = isinstance(step, steps.Selection) and not isinstance([step, *pending][-1], steps.Selection)
            if pending and (late_selection or isinstance(step, steps.Poses | steps.Contrast)):
                artifacts, pending = [self._plan_steps(artifacts, pending, stack)], []
            if isinstance(step, steps.Contrast):
                levels = [steps.Contrast(gammas=[gamma]) for gamma in step.gammas]
                artifacts = [self._plan_steps(artifacts, [level], stack) for level in levels]
                continue
            if isinstance(step, steps.Poses):
                artifacts = [self.plan_estimate(artifacts, step.fit)]
                self.labels.add_names(artifacts, chip_set=name)
            pending.append(step)
        return [self._plan_steps(artifacts, pending, stack)] if pending else artifacts

    def _plan_steps(self, chips: list[Artifact], job_steps: list[steps.Step], stack: tuple[str, ...]) -> Artifact:
        names, planned_steps = [STEP_NAMES[type(step)] for step in job_steps], []
        for name, step in zip(names, job_steps, strict=True):
            values = step.to_dict()
            if self.config.simulation and "expect" in values:
                values["expect"] = None  # the expected counts are those of the real data
            keys = [key for key in REFERENCE_KEYS if key in values]
            references = {key: self.plan_chips(values[key], f"chipsets.{stack[-1]}: {key}", stack) for key in keys}
            planned_steps.append(PlannedStep({name: values | dict.fromkeys(references, "input")}, references))
        code = [step.code for step in job_steps]
        code += [step.function for step in job_steps if isinstance(step, steps.Custom)]
        kind = next((ARTIFACT_KIND_BY_STEP[name] for name in names if name in ARTIFACT_KIND_BY_STEP), "chips")
        spec = StepsSpec(chips=chips, steps=planned_steps)
        artifact = Artifact.from_spec(self.store, "_".join(names)[:60], spec, code, kind)
        self.labels.add_names([artifact], chip_set=stack[-1])
        return artifact
