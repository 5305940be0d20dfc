"""The input, parameter and resource functions of the Snakefile's rules."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from saraug.errors import InputError, exit_on_input_error
from saraug.planning.plan import Plan
from saraug.planning.run import Run
from saraug.planning.snakemake_adapter import SnakemakeAdapter
from saraug.store.artifact import Artifact
from saraug.store.libraries import CONDA_ENVIRONMENT_PATH, use_pinned_versions, write_conda_environment
from saraug.store.publish import REPORT_FILE_NAME, is_published

type InputFunction = Callable[[Any], list[Any]]


class Rules:
    """The Snakefile's `plan`, created from its globals `config`, `workflow` and `ancient`.

    Snakemake calls the methods that take `wildcards` for each job.
    """

    def __init__(self, config: dict[str, Any], workflow: Any, ancient: Callable) -> None:
        self._adapter = adapter = SnakemakeAdapter(workflow)
        self._ancient = ancient
        use_pinned_versions(adapter.uses_conda)
        with exit_on_input_error():
            self._plan = Plan(adapter.read_user_config(config), adapter.apply_module_prefix)
        self._run = Run(self._plan, adapter)
        self._artifacts: dict[str, Artifact] = {}
        self.experiments = list(self._plan.config.experiments)
        # Without a module's prefix: Snakemake adds it to the paths in rules, and the plan's paths already have it.
        self.results_dir = Path(self._plan.config.results_dir).expanduser()
        self._store_prefix = f"{self.results_dir / 'store'}{os.sep}"
        self.environment = (
            write_conda_environment(Path(".snakemake").absolute()) if adapter.uses_conda else CONDA_ENVIRONMENT_PATH
        )
        self.job_group = self._get_job_group if adapter.uses_cluster else None
        # The cluster resources of a job that runs a network.
        self.gpu_resources = {"gpu": 1, "tasks_per_gpu": 0} if self._plan.config.device.startswith("cuda") else {}

    def select_inputs(self, field: str) -> InputFunction:
        """Return an input function that lists the artifacts in `field` of the job's spec."""

        def get_paths(wildcards: Any) -> list[Any]:
            artifact = self._get_artifact(wildcards)
            parents = artifact.get_inputs(field)
            if self._run.is_up_to_date(artifact):
                # Otherwise Snakemake would rerun this job whenever a missing input of it is rebuilt for another job.
                parents = list(filter(self._run.is_up_to_date, parents)) if self._adapter.needs_full_dag else []
            return list(map(self._get_input_path, parents))

        return get_paths

    def bind_function(self, *import_paths: str) -> Callable[[Any], str]:
        """Return a parameter function that gives the job description: a function to call, and its spec.

        `import_paths` are the functions that the rule may run. A spec that names a different one raises `ValueError`.
        """

        def serialize_call(wildcards: Any) -> str:
            artifact = self._get_artifact(wildcards)
            if artifact.spec.function not in import_paths:
                raise ValueError(f"{artifact.id} runs {artifact.spec.function}. Add it to the rule's `bind_function`.")
            return artifact.serialize_job()

        return serialize_call

    def get_training_threads(self, wildcards: Any) -> int:
        """Return the recipe's `threads`."""
        return self._get_artifact(wildcards).spec.recipe.threads

    def select_targets(self, *names: str) -> InputFunction:
        """Return an input function that lists the metrics and invalid artifacts of the experiments `names`."""

        def get_paths(wildcards: Any) -> list[Any]:
            with exit_on_input_error():
                if not names:
                    raise InputError(
                        "The config has no experiments. Start from config/example.yaml (`saraug example`)."
                    )
                self._run.request_experiments(*names)
            published = [
                str(self.results_dir / file) for file in (*(f"metrics/{name}.csv" for name in names), REPORT_FILE_NAME)
            ]
            return [*published, *map(self._get_input_path, self._run.find_invalid_artifacts(*names))]

        return get_paths

    def get_results_input(self, wildcards: Any) -> Any:
        """Return the path of the experiment's results artifact."""
        with exit_on_input_error():
            self._run.request_experiments(name := wildcards.experiment)
            return self._get_publish_input(self._plan.plan_experiment(name), name, f"metrics/{name}.csv")

    def get_report_input(self, wildcards: Any) -> Any:
        """Return the path of the report's artifact."""
        with exit_on_input_error():
            report = self._run.report
            if self._run.find_outdated_experiments():
                self._adapter.force_output(self._plan.results_dir / REPORT_FILE_NAME)
            return self._get_publish_input(report, REPORT_FILE_NAME, REPORT_FILE_NAME)

    def find_outdated_experiments(self, wildcards: Any) -> list[str]:
        """Return the names of the experiments whose published outputs must be archived."""
        return self._run.find_outdated_experiments()

    def get_publish_context(self, wildcards: Any) -> tuple[str, str, dict[str, Any]]:
        """Return the results directory, the study's name and its `--config` values."""
        return str(self._plan.results_dir), self._run.study, self._adapter.config_options

    def finalize_rules(self) -> None:
        """Install the script runner and the job labels. Call it after all rules except the experiments' targets."""
        self._adapter.patch_script_runner(self._run.run_script)
        self._adapter.patch_job_labels(self._plan.get_labels)
        with exit_on_input_error():
            if conflicts := list(filter(self._adapter.has_rule, self.experiments)):
                raise InputError(f"experiments.{conflicts[0]}: a rule of the workflow has that name. Choose another.")

    def _get_job_group(self, wildcards: Any) -> str:
        """Jobs at one depth of the DAG do not depend on each other, so their groups cannot form a cycle."""
        return f"depth{self._get_artifact(wildcards).depth}"

    def _get_input_path(self, artifact: Artifact) -> Any:
        path = f"{self._store_prefix}{artifact.kind}{os.sep}{artifact.id}"
        # `ancient` makes Snakemake ignore the timestamp, which is irrelevant for a complete, hash-named artifact.
        return self._ancient(path) if self._run.is_up_to_date(artifact) else path

    def _get_publish_input(self, artifact: Artifact, name: str, output_file: str) -> Any:
        if not is_published(artifact.path, self._plan.results_dir, name):
            self._adapter.force_output(self._plan.results_dir / output_file)
        return self._get_input_path(artifact)

    def _get_artifact(self, wildcards: Any) -> Artifact:
        if (artifact_id := wildcards.artifact) not in self._artifacts:
            with exit_on_input_error():
                self._artifacts[artifact_id] = self._run.request_artifact(artifact_id)
        return self._artifacts[artifact_id]
