"""The artifacts that a config defines. Experiments are planned on demand, so unused data sets are never read."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from saraug.errors import InputError, suggest_name
from saraug.planning.chips import ChipPlanner, get_entry
from saraug.planning.datasets import resolve_substitutes
from saraug.planning.report import format_config
from saraug.planning.results import plan_results
from saraug.settings.config import load_config
from saraug.specs.report import ReportSpec
from saraug.store import syntax
from saraug.store.artifact import Artifact
from saraug.store.checksums import is_complete
from saraug.store.publish import PublishManifest, read_experiment_manifests, read_publish_manifest


class Plan:
    """Plans the config that results from the user's `overrides`. `apply_prefix` maps its `results_dir` to a path."""

    def __init__(self, overrides: dict[str, Any], apply_prefix: Callable[[Path], Path] = Path) -> None:
        self.config = load_config(overrides)
        self.results_dir = apply_prefix(Path(self.config.results_dir).expanduser())
        self.store = self.results_dir / "store"
        syntax.load_ast_cache(self.store)
        self.planner = ChipPlanner(resolve_substitutes(self.config), self.store, self._find_published_model)
        # Every artifact planned so far, by ID.
        self.artifacts: dict[str, Artifact] = {}
        # By experiment: its results artifact, and the data sets and chip sets that it is derived from.
        self._results: dict[str, Artifact] = {}
        self._lineage: dict[str, set[str]] = {}
        self._experiment_stack: list[str] = []
        self._registered_ids: set[str] = set()

    def plan_experiment(self, name: str) -> Artifact:
        """Return the artifact with the metrics, tables and figures of the experiment `name`."""
        if name not in self._results:
            get_entry(self.config.experiments, name, "experiments")
            self._experiment_stack.append(name)
            try:
                self._results[name], self._lineage[name] = plan_results(self.planner, name)
            finally:
                self._experiment_stack.pop()
            self.planner.labels.add_experiment(name, self._register_artifact(self._results[name]))
        return self._results[name]

    def plan_chips(self, name: str) -> list[Artifact]:
        """Return the artifacts of the data set or chip set `name`."""
        return list(map(self._register_artifact, self.planner.plan_chips(name, "chip set")))

    def require_data(self, names: Iterable[str]) -> None:
        """Plan the experiments `names`, and raise one `InputError` for all of their missing data sets."""
        self.check_datasets_exist(self._collect_lineage(names))

    def check_datasets_exist(self, dataset_names: set[str]) -> None:
        """Raise one `InputError` for those of the planned `dataset_names` whose files are absent."""
        if messages := [message for name, message in self.planner.missing_datasets.items() if name in dataset_names]:
            advice = f"`data_dir` is {self.config.data_dir}; change it with `--config data_dir=DIR`."
            raise InputError("\n  ".join([f"Data is missing. {advice}", *messages]))

    def plan_report(self, requested: Collection[str], excluded_ids: Collection[str] = ()) -> Artifact:
        """Plan the report on the `requested` experiments, and on those with current results not in `excluded_ids`."""
        names = [name for name in self.config.experiments if name in requested or self._is_current(name, excluded_ids)]
        results = [self.plan_experiment(name) for name in names]
        datasets = sorted(self._collect_lineage(names) & self.planner.config.datasets.keys())
        specs = {name: self.planner.plan_chips(name, "datasets")[0].spec for name in datasets}
        visited_ids: set[str] = set()
        spec = ReportSpec(
            results=results,
            config=format_config(self.config),
            fingerprints={
                key: " ".join(filter(None, [*spec.source_names, spec.fingerprint])) for key, spec in specs.items()
            },
            template=(Path(__file__).parents[1] / "report" / "page.html").read_text("utf-8"),
            timed_artifacts=[
                str(artifact.path) for result in results for artifact in result.iter_ancestry(visited_ids)
            ],
        )
        return self._register_artifact(Artifact.from_spec(self.store, "report", spec))

    def find_artifact(self, artifact_id: str) -> Artifact:
        """Plan entries until one has `artifact_id`, or raise `InputError`.

        A spawned cluster job reads the config again, and must not build edited settings under the old ID.
        """
        for name in self.config.experiments:
            if artifact_id not in self.artifacts:
                with suppress(InputError):
                    self.plan_experiment(name)
        if artifact_id not in self.artifacts:
            for name in (*self.config.datasets, *self.config.chipsets):
                with suppress(InputError):
                    self.plan_chips(name)
        if artifact_id not in self.artifacts:
            raise InputError(
                f"The config no longer makes {artifact_id}: it, the code or the data changed. Run the command again."
            )
        return self.artifacts[artifact_id]

    def get_labels(self, artifact_id: str) -> dict[str, str]:
        """Return the config names of `artifact_id` by category, such as `chip_set`. An unknown ID has none."""
        return self.planner.labels.format_labels(self.artifacts[artifact_id]) if artifact_id in self.artifacts else {}

    def find_outdated_experiments(self, study: str, options: dict[str, Any], requested: Collection[str]) -> list[str]:
        """Return the experiments of `study` whose published outputs do not match the config, or have no manifest.

        `options` are this run's `--config` values. The `requested` experiments are skipped, as the run replaces them.
        """
        manifests = read_experiment_manifests(self.results_dir)
        names = [name for name, manifest in manifests.items() if manifest.study == study or not manifest.artifact]
        return [name for name in names if name not in requested and self._is_outdated(name, manifests[name], options)]

    def _collect_lineage(self, names: Iterable[str]) -> set[str]:
        lineage: set[str] = set()
        for name in names:
            self.plan_experiment(name)
            lineage |= self._lineage[name]
        return lineage

    def _find_published_model(self, file: Path, config_key: str) -> Artifact | None:
        """Return the artifact that `file` in models/ is copied from, if an experiment of this config publishes it."""
        name = file.name.partition("-")[0]
        if file.resolve().parent != (self.results_dir / "models").resolve() or name not in self.config.experiments:
            return None
        if name in self._experiment_stack:
            raise InputError(
                f"{config_key}: the experiment {name} needs its own model, {file}. "
                "Train that in another experiment, or copy the file elsewhere."
            )
        models = {run.model_file: run.scores for run in self.plan_experiment(name).spec.runs if run.model_file}
        if file.name not in models:
            raise InputError(
                f"{config_key}: the experiment {name} writes no {file.name}. {suggest_name(file.name, models)}"
            )
        if self._lineage[name] & set(self.planner.missing_datasets) and file.is_file():
            return None  # the model cannot be retrained without its data, so the file is used as it is
        self.require_data([name])
        return models[file.name]

    def _is_outdated(self, name: str, manifest: PublishManifest, options: dict[str, Any]) -> bool:
        """Outputs published with different `--config` values, such as more seeds, belong to another run and stay."""
        if not manifest.artifact:
            return True
        if name not in self.config.experiments:
            return manifest.options == options or name not in (manifest.options.get("experiments") or ())
        with suppress(InputError):
            self.require_data([name])
            return manifest.options == options and manifest.artifact != self.plan_experiment(name).id
        return False

    def _is_current(self, name: str, excluded_ids: Collection[str]) -> bool:
        with suppress(InputError):
            if (
                published_id := read_publish_manifest(self.results_dir, name).artifact
            ) and published_id not in excluded_ids:
                return published_id == self.plan_experiment(name).id and is_complete(self.plan_experiment(name).path)
        return False

    def _register_artifact(self, artifact: Artifact) -> Artifact:
        self.artifacts.update((ancestor.id, ancestor) for ancestor in artifact.iter_ancestry(self._registered_ids))
        return artifact
