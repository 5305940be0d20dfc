"""The state of one workflow run: the requested experiments, and which of their artifacts must be built."""

import signal
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from saraug.errors import InputError, log_warning
from saraug.events import FailureEvent
from saraug.planning import fork_client
from saraug.planning.plan import Plan
from saraug.planning.snakemake_adapter import SnakemakeAdapter
from saraug.specs.download import DownloadSpec
from saraug.store import syntax
from saraug.store.artifact import Artifact
from saraug.store.checksums import is_complete
from saraug.store.fork_server import Script
from saraug.store.gc_roots import GcRoot, acquire_run_lock, get_study_name, read_gc_root, write_gc_root
from saraug.store.invalidation import find_dependents, invalidate_artifacts
from saraug.store.job_log import EventFile, format_warning

# Each is called when a run is created, and whenever targets are added to it.
RUN_OBSERVERS: list[Callable[[Run], None]] = []


class Run:
    """Connects a `plan` to the running Snakemake."""

    def __init__(self, plan: Plan, adapter: SnakemakeAdapter) -> None:
        self.plan, self.adapter = plan, adapter
        self.study = get_study_name(plan.results_dir, plan.config.preset, adapter.config_files, adapter.config_options)
        self.requested_experiments: set[str] = set()
        self.artifacts_to_build: dict[str, Artifact] = {}
        # The IDs of the targets and of their transitive inputs.
        self.used_ids: set[str] = set()
        self._forced_ids: set[str] = set()
        self._is_up_to_date_by_id: dict[str, bool] = {}
        self._notify_observers()

    def request_experiments(self, *names: str) -> None:
        """Add the experiments `names` as targets. Rules call this, because a module may rename the target rules."""
        if not self.requested_experiments.issuperset(names):
            # The command's other targets are included, so that one message names all missing data.
            candidates = {*names, *(Path(target).stem for target in self.adapter.targets)} - self.requested_experiments
            new_names = [name for name in self.plan.config.experiments if name in candidates]
            self.plan.require_data([*names, *new_names])
            self.requested_experiments.update(new_names)
            self._add_targets([self.plan.plan_experiment(name) for name in new_names])

    def request_artifact(self, artifact_id: str) -> Artifact:
        """Return the artifact `artifact_id`, and add it as a target unless the run already uses it."""
        artifact = self.plan.find_artifact(artifact_id)
        if artifact_id not in self.used_ids:
            self._add_targets([artifact])
        return artifact

    @cached_property
    def report(self) -> Artifact:
        """The report's artifact. It does not force the jobs of experiments that it covers but were not requested."""
        self.request_experiments(*(self.requested_experiments or self.plan.config.experiments))
        report = self.plan.plan_report(self.requested_experiments, excluded_ids=self._forced_ids)
        self._add_targets([report], force_inputs=False)
        return report

    def find_outdated_experiments(self) -> list[str]:
        """Return the names of the experiments whose published outputs this run must archive."""
        return self.plan.find_outdated_experiments(self.study, self.adapter.config_options, self.requested_experiments)

    def is_up_to_date(self, artifact: Artifact) -> bool:
        """Check that `artifact` is complete and not forced. If it exists but must be rebuilt, force its job."""
        if artifact.id not in self._is_up_to_date_by_id:
            # A download is planned only when the cache lacks it.
            is_reusable = not _is_download(artifact) and artifact.id not in self._forced_ids
            up_to_date = not self.adapter.is_main_process or (is_reusable and is_complete(artifact.path))
            if not up_to_date and artifact.path.exists():
                self.adapter.force_output(artifact.path)
            self._is_up_to_date_by_id[artifact.id] = up_to_date
        return self._is_up_to_date_by_id[artifact.id]

    def find_invalid_artifacts(self, *names: str) -> list[Artifact]:
        """Return the artifacts of the experiments `names` that exist but are corrupt or forced."""
        visited_ids: set[str] = set()
        return [
            artifact
            for name in names
            for artifact in self.plan.plan_experiment(name).iter_ancestry(visited_ids)
            if not self.is_up_to_date(artifact) and not _is_download(artifact) and artifact.path.exists()
        ]

    def run_script(self, script: Script) -> int | None:
        """Run `script` through the fork server. Return its exit status, or None if Snakemake must run it."""
        if not (self.artifacts_to_build and self._uses_fork_server):
            return None
        status = fork_client.get_fork_client().run_script(script, script.snakemake.wildcards.get("artifact", ""))
        if status == -signal.SIGKILL:
            [output_path], [log_path] = script.snakemake.output, script.snakemake.log
            message = f"the job of {output_path} was killed. If memory ran out, run again with fewer `--cores`."
            EventFile(log_path).append_event(FailureEvent(message))
            with Path(log_path).open("a", encoding="utf-8") as log_file:
                print(format_warning(message), file=log_file)
        return status

    def _add_targets(self, targets: list[Artifact], force_inputs: bool = True) -> None:
        """Find the jobs that `targets` need, and list their downloads. A real run first takes the run lock."""
        if self.adapter.has_touch_option:
            raise InputError(
                "`--touch` is not supported: an artifact's hash and checksums decide whether it is up to date, and "
                "timestamps have no effect. Run without `--touch`, or list the pending jobs with `--dry-run`."
            )
        new_artifacts = [artifact for target in targets for artifact in target.iter_ancestry(self.used_ids)]
        if self.adapter.executes_jobs:
            acquire_run_lock(self.plan.results_dir.resolve())
            syntax.save_ast_cache(self.plan.store)
            artifact_ids = sorted({*read_gc_root(self.plan.store, self.study).artifacts, *self.used_ids})
            write_gc_root(self.plan.store, GcRoot(self.study, artifact_ids, self.adapter.uses_conda))
        if self.adapter.has_force_option:
            self._propagate_force(new_artifacts if force_inputs else targets)
        self._notify_observers()
        missing, pending = {}, list(targets)
        while pending:
            if (artifact := pending.pop()).id not in self.artifacts_to_build and not self.is_up_to_date(artifact):
                self.artifacts_to_build[artifact.id] = missing[artifact.id] = artifact
                pending += artifact.parents
        if missing and self._uses_fork_server:
            fork_client.get_fork_client().register_jobs(missing.values())
        if remotes := [job.spec.remote for job in filter(_is_download, new_artifacts) if job.id in missing]:
            log_warning(
                "\n  ".join([f"to download, once, into {remotes[0].cache_dir}:", *(item.notice for item in remotes)])
            )

    def _propagate_force(self, artifacts: list[Artifact]) -> None:
        """Mark those of `artifacts` that the user forced, and everything downstream of them, for rebuilding."""
        self._forced_ids |= {artifact.id for artifact in artifacts if self.adapter.is_forced(artifact.path)}
        dependent_ids = find_dependents(self.plan.store, artifacts, self._forced_ids)
        if self.adapter.executes_jobs:
            # On disk, so that it also holds after an interruption, and for experiments that this run does not build.
            invalidate_artifacts(self.plan.store, dependent_ids)
        self._forced_ids |= dependent_ids

    def _notify_observers(self) -> None:
        for observer in RUN_OBSERVERS:
            observer(self)

    @property
    def _uses_fork_server(self) -> bool:
        return fork_client.CAN_FORK and self.adapter.executes_locally and not self.adapter.uses_conda


def _is_download(artifact: Artifact) -> bool:
    return isinstance(artifact.spec, DownloadSpec)
