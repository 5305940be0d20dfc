"""Runs Snakemake in a process that is forked with torch already imported, and runs its scripts in that process.

A small study then takes a second or two instead of twenty, and can still be killed like a normal run.
"""

import multiprocessing
import os
import runpy
import signal
import sys

import yaml

JOB_MODULES = [f"saraug.jobs.{name}" for name in ("ingest", "steps", "train", "score", "summarize", "report")]
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["snakemake.cli", "snakemake.api", "saraug.planning.rules", *JOB_MODULES])


def _execute_script_in_process(script, script_path, edit=False):
    original_sys_path = list(sys.path)  # each script appends a copy of it
    try:
        runpy.run_path(script_path)
    except SystemExit as error:
        raise RuntimeError("The script failed.") from error
    finally:
        sys.path[:] = original_sys_path


def _run_child(directory, log_path, arguments, environment):
    from saraug import cli
    from saraug.commands.run import build_snakemake_arguments
    from saraug.planning import fork_client
    from snakemake import cli as snakemake_cli
    from snakemake.script import PythonScript

    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(directory)
    os.environ.update(environment)
    with log_path.open("w") as log_file:
        os.dup2(log_file.fileno(), 1)
        os.dup2(log_file.fileno(), 2)
    PythonScript.execute_script, fork_client.CAN_FORK = _execute_script_in_process, False
    if arguments[0] != "run":
        return cli.main(arguments)
    sys.argv = ["snakemake", *build_snakemake_arguments(arguments[1:])]
    return snakemake_cli.main(sys.argv[1:])


class ForkedCommand:
    """Starts `saraug` with `arguments` in `directory`, with the additional environment variables `env`."""

    def __init__(self, directory, *arguments, env=None):
        directory.mkdir(exist_ok=True)
        self.log_path = directory / ".output"
        self.log_path.write_text("")
        child_arguments = directory, self.log_path, list(map(str, arguments)), env or {}
        self.process = CONTEXT.Process(target=_run_child, args=child_arguments)
        self.process.start()

    def wait_for_exit(self, expect_success=True):
        """Wait for the process and return its output. Assert success or failure, unless `expect_success` is None."""
        self.process.join(120)
        output, timed_out = self.log_path.read_text(), self.process.is_alive()
        self.process.kill()
        assert not timed_out, output
        assert expect_success is None or (self.process.exitcode == 0) == expect_success, output
        return output


def run_forked(directory, config, *arguments, expect_success=True, config_file="study.yaml", env=None):
    """Write `config`, a dict or YAML text, to `config_file`, run it on one core, and return the output."""
    (directory / config_file).write_text(config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False))
    return ForkedCommand(
        directory, "run", *arguments, "--cores", "1", "--configfile", config_file, env=env
    ).wait_for_exit(expect_success)
