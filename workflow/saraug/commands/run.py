"""`saraug run`: runs Snakemake on the packaged workflow, in the current directory."""

import gc
import os
import signal
import sys
from argparse import Namespace
from pathlib import Path
from types import FrameType

from saraug.chips.parallel import get_core_count
from saraug.errors import InputError
from saraug.locations import SNAKEFILE, WORKFLOW_DIRECTORY
from saraug.planning import fork_client

# Options that select where jobs run. Without one, jobs use all of this machine's cores.
EXECUTOR_OPTIONS = ("--cores", "-c", "--jobs", "-j", "--profile", "--executor", "-e")
# With these options, the fork server is unlikely to be used.
NO_FORK_OPTIONS = ("-n", "--dry", "--profile", "--executor", "-e", "--sdm", "--use-conda")


def build_snakemake_arguments(user_arguments: list[str]) -> list[str]:
    """Add the packaged Snakefile and default options to `user_arguments`, and resolve a packaged profile's name."""
    arguments: list[str] = []
    for argument in user_arguments:
        arguments += argument.split("=", 1) if argument.startswith("--profile=") else [argument]
    for index, flag in enumerate(arguments[:-1]):
        packaged_profile = WORKFLOW_DIRECTORY / "profiles" / Path(arguments[index + 1]).name
        if flag == "--profile" and not Path(arguments[index + 1]).exists() and packaged_profile.is_dir():
            arguments[index + 1] = str(packaged_profile)
    # The defaults come first, as `--key=value`, so that the user's options override them and `--config` can be last.
    defaults = [f"--snakefile={SNAKEFILE}", f"--workflow-profile={WORKFLOW_DIRECTORY / 'profiles' / 'default'}"]
    if not _has_option(arguments, EXECUTOR_OPTIONS) and "SNAKEMAKE_PROFILE" not in os.environ:
        defaults.append("--cores=all")
    return [*defaults, *arguments]


def build_run_command(arguments: list[str]) -> list[str]:
    """Return the command line of `saraug run` with `arguments`, for another command that needs an artifact built."""
    return [sys.executable, "-P", "-c", "from saraug.cli import main; main()", "run", *arguments]


def main(arguments: Namespace) -> None:
    """Run Snakemake with `arguments.snakemake`, and exit with status 0, 1 on failure, or 130 after Ctrl-C."""
    # A directory's first run has jobs. With a second core, the fork server's imports overlap with Snakemake's.
    expects_jobs = not Path(".snakemake", "log").exists() and not _has_option(arguments.snakemake, NO_FORK_OPTIONS)
    if expects_jobs and fork_client.CAN_FORK and get_core_count() > 1:
        fork_client.get_fork_client()
    gc.disable()  # collections would take a quarter of the import time
    from saraug.commands.terminal import Terminal
    from saraug.planning.run import RUN_OBSERVERS
    from saraug.planning.snakemake_adapter import parse_snakemake_arguments, run_snakemake
    from saraug.settings.files import read_config

    parser, options = parse_snakemake_arguments(build_snakemake_arguments(arguments.snakemake))
    gc.freeze()
    gc.enable()
    for entry in options.config or ():
        if "=" not in entry:
            raise InputError(f"`--config` takes KEY=VALUE, and not '{entry}'. Name the experiments before it.")
    # Snakemake reads these files first, and its error would not say what is wrong with one.
    for path in options.configfile or ():
        read_config(Path(path))
    terminal = Terminal(arguments.verbose)
    RUN_OBSERVERS.append(terminal.attach_run)

    def handle_sigint(signal_number: int, frame: FrameType | None) -> None:
        terminal.interrupted = True
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, handle_sigint)
    succeeded = is_error_reported = False
    try:
        succeeded = run_snakemake(parser, options)
    except SystemExit, KeyboardInterrupt:
        is_error_reported = True
    terminal.close(succeeded, is_error_reported)
    sys.exit(128 + signal.SIGINT if terminal.interrupted else int(not succeeded))


def _has_option(arguments: list[str], prefixes: tuple[str, ...]) -> bool:
    return any(argument.startswith(prefixes) for argument in arguments)
