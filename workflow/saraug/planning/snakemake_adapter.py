"""The only module that imports Snakemake or uses its private API. pyproject.toml limits it to the tested versions.

Snakemake is imported inside functions, so that planning and `saraug --help` do not pay for it.
"""

import inspect
import logging
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cached_property, wraps
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from saraug.errors import InputError
from saraug.settings.files import merge_user_values
from saraug.store.fork_server import Script

# A job that has one of these options must be started by Snakemake.
DEPLOYMENT_OPTIONS = ("conda_env", "container_img", "env_modules", "shadow_dir", "bench_record")
# Graph labels are not escaped by Snakemake, and these characters are syntax in DOT or Mermaid.
GRAPH_SYNTAX = str.maketrans(dict.fromkeys('"\\[](){}|', "_"))

# Runs a script and returns its exit status, or returns None to let Snakemake run it.
type ScriptRunner = Callable[[Script], int | None]


class SnakemakeAdapter:
    """Wraps the running `workflow`, in which saraug's Snakefile is the main one or a module."""

    def __init__(self, workflow: Any) -> None:
        # `workflow.modifier` belongs to the module being parsed, so it must be read now.
        self._workflow, self._modifier = workflow, workflow.modifier
        self.config_files: list[Path] = list(workflow.config_settings.configfiles)
        self.config_options: dict[str, Any] = dict(workflow.config_settings.config or {})
        self._foreign_rule_names = {rule.name for rule in workflow.rules}
        # One download at a time, so that their progress bars do not interleave.
        workflow.register_resource("downloads", 1)

    def read_user_config(self, config: dict[str, Any]) -> dict[str, Any]:
        """Return the user's values in `config`. Files are reread: Snakemake drops duplicate keys and reads 010 as 8."""
        is_from_command_line = config == self._workflow.config_settings.overwrite_config
        return merge_user_values(self.config_files, self.config_options) if is_from_command_line else config

    def apply_module_prefix(self, path: Path) -> Path:
        """Return the output `path` of a rule with the module's `prefix` applied."""
        return Path(self._modifier.path_modifier.replace_prefix(str(path), "output"))

    def has_rule(self, name: str) -> bool:
        """Check whether a rule `name` exists, after the module's renaming."""
        return bool(self._workflow.is_rule(self._modifier.modify_rulename(name)))

    def force_output(self, path: Path) -> None:
        """Rerun the job that creates the existing `path`. This writes nothing, so it is safe in a dry run."""
        self._workflow.dag.forcefiles.add(str(path))

    def is_forced(self, path: Path) -> bool:
        """Check whether `path` or the rule that creates it is forced."""
        dag = self._workflow.dag
        return str(path) in dag.forcefiles or any(rule.is_producer(str(path)) for rule in dag.forcerules)

    def patch_script_runner(self, run_script: ScriptRunner) -> None:
        """Pass the script jobs of saraug's rules to `run_script` first."""
        for rule in self._workflow.rules:
            if rule.script and rule.name not in self._foreign_rule_names:
                rule.run_func = _wrap_run_function(rule.run_func, Path(str(rule.basedir), rule.script), run_script)

    def patch_job_labels(self, get_labels: Callable[[str], dict[str, str]]) -> None:
        """Show `get_labels(artifact_id)` in place of the wildcards in `--dag`, and beside them in job messages."""
        from snakemake.dag import DAG

        get_wildcards = DAG.new_wildcards

        def get_node_labels(dag: Any, job: Any) -> set[tuple[str, str]]:
            labels = get_labels(job.wildcards.get("artifact", ""))
            return {(key, text.translate(GRAPH_SYNTAX)) for key, text in labels.items()} or get_wildcards(dag, job)

        def add_labels(record: Any) -> bool:
            if wildcards := getattr(record, "wildcards", None):
                record.wildcards = get_labels(wildcards.get("artifact", "")) | dict(wildcards)
            return True

        DAG.new_wildcards = get_node_labels
        get_snakemake_logger().addFilter(add_labels)

    @property
    def targets(self) -> list[str]:
        """The rules and files named on the command line."""
        return list(map(str, self._workflow.dag_settings.targets))

    @property
    def is_main_process(self) -> bool:
        """False in a spawned cluster job, which is told what to build."""
        return bool(self._workflow.is_main_process)

    @property
    def executes_jobs(self) -> bool:
        """False in a dry run, in a query such as `--dag`, and in a spawned cluster job."""
        return self.is_main_process and self._workflow.executor_plugin is not None and not self._workflow.dryrun

    @property
    def executes_locally(self) -> bool:
        """Whether the jobs run on this machine."""
        return self.executes_jobs and self._workflow.executor_plugin.name == "local"

    @property
    def uses_cluster(self) -> bool:
        """Whether jobs go to a cluster, or would without `--dry-run`."""
        return not self.is_main_process or self._workflow.resource_settings.nodes is not None

    @property
    def uses_conda(self) -> bool:
        """Whether `--sdm conda` is set."""
        settings = self._workflow.deployment_settings
        return settings is not None and any(method.name == "CONDA" for method in settings.deployment_method)

    @property
    def has_output_options(self) -> bool:
        """Whether an option such as `--quiet` configures Snakemake's output."""
        settings = self._workflow.output_settings
        return any(getattr(settings, name, None) for name in ("quiet", "printshellcmds", "debug_dag", "verbose"))

    @property
    def has_force_option(self) -> bool:
        """Whether the user set `--forceall`, `--forcerun` or `--force`."""
        settings = self._workflow.dag_settings
        return self.is_main_process and bool(settings.forceall or settings.forcerun or settings.forcetargets)

    @property
    def has_touch_option(self) -> bool:
        """Whether `--touch` is set."""
        return bool(self._workflow.touch)

    @cached_property
    def needs_full_dag(self) -> bool:
        """True for `--dag`, `--report`, a spawned job, or triggers that compare inputs. A run omits finished jobs."""
        triggers = {trigger.name for trigger in self._workflow.dag_settings.rerun_triggers}
        return self._workflow.executor_plugin is None or not self.is_main_process or triggers != {"MTIME"}


def _wrap_run_function(run_function: Callable[..., None], script_path: Path, run_script: ScriptRunner) -> Callable:
    @wraps(run_function)
    def run_job(*arguments: Any) -> None:
        from snakemake.exceptions import WorkflowError

        job = inspect.signature(run_function).bind(*arguments).arguments
        status = None if any(map(job.get, DEPLOYMENT_OPTIONS)) else run_script(_create_script(script_path, job))
        if status is None:
            run_function(*arguments)
        elif status:
            raise WorkflowError(f"The job of {job['output'][0]} exited with status {status}.")

    return run_job


def _create_script(path: Path, job: dict[str, Any]) -> Script:
    snakemake = SimpleNamespace(
        **{name: list(map(str, job[name])) for name in ("input", "output", "log")},
        **{name: dict(job[name].items()) for name in ("params", "wildcards")},
        threads=job["threads"],
    )
    environment = dict(os.environ)
    if temporary_directory := job["resources"].get("tmpdir"):
        environment |= dict.fromkeys(("TMPDIR", "TMP", "TEMPDIR", "TEMP"), temporary_directory)
    return Script(str(path), snakemake, environment, str(Path.cwd()))


def get_snakemake_logger() -> logging.Logger:
    """Return the logger that Snakemake writes to."""
    from snakemake.logging import logger

    return logger


def disable_log_colors() -> None:
    """Stop Snakemake's log handlers from writing ANSI color codes."""
    for handler in get_snakemake_logger().handlers:
        handler.nocolor = True  # type: ignore[attr-defined]


def parse_unknown_target(message: str) -> str | None:
    """Return the target's name if Snakemake's error `message` reports that no rule produces it."""
    return match[1] if (match := re.search(r"No rule to produce (\w+) ", message)) else None


def parse_snakemake_arguments(arguments: list[str]) -> tuple[ArgumentParser, Namespace]:
    """Parse Snakemake's command-line `arguments`. Raises a one-line `InputError` if they are invalid."""
    from snakemake.cli import parse_args

    sys.argv = ["snakemake", *arguments]
    # The parser prints the profile's name, and its whole usage text before an error.
    with redirect_stderr(StringIO()) as stderr:
        try:
            return parse_args(arguments)
        except (SystemExit, Exception) as error:
            problem = re.split("[Ee]rror: ", stderr.getvalue())[-1] if isinstance(error, SystemExit) else str(error)
            raise InputError(f"{problem.strip().rstrip('.')}. See `saraug run --help`.") from None


def run_snakemake(parser: ArgumentParser, options: Namespace) -> bool:
    """Run Snakemake in this process, with the result of `parse_snakemake_arguments`. Return whether it succeeded."""
    from snakemake.cli import args_to_api
    from snakemake.exceptions import print_exception

    try:
        return args_to_api(options, parser)
    except Exception as error:
        print_exception(error)
        return False
