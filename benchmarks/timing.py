"""Shared benchmark utilities. Run each benchmark from the checkout's root, on an idle machine."""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
SARAUG_COMMAND = [sys.executable, "-c", "from saraug.cli import main; main()"]
# Limit every library to one thread. This must run before any of them is imported.
os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def create_parser(description: str | None) -> argparse.ArgumentParser:
    """Return an argument parser with the positional argument `data`."""
    argument_parser = argparse.ArgumentParser(description=description)
    argument_parser.add_argument("data", type=Path, help="the `data_dir` of the subset preset")
    return argument_parser


def measure_seconds(function: Callable[[], object], repeats: int = 3) -> float:
    """Return the minimum wall-clock time of `repeats` calls to `function`."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def get_environment(checkout: Path) -> dict[str, str]:
    """Return environment variables that import saraug from `checkout`, with bytecode caching and no thread limits."""
    names = (name for name in os.environ if not name.endswith("_NUM_THREADS") and name != "PYTHONDONTWRITEBYTECODE")
    return {name: os.environ[name] for name in names} | {"PYTHONPATH": str(checkout.resolve() / "workflow")}


def run_saraug(checkout: Path, *arguments: object, working_directory: Path | None = None) -> int:
    """Run the `saraug` command of `checkout` without thread limits, and return its peak memory in MB."""
    command = [*SARAUG_COMMAND, *map(str, arguments)]
    process = subprocess.Popen(command, cwd=working_directory, env=get_environment(checkout), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss // 1000


def time_saraug(checkout: Path, working_directory: Path, *arguments: object) -> tuple[float, float]:
    """Run the `saraug` command of `checkout` on study.yaml, and return its wall-clock and CPU time in seconds."""
    start_time, start_cpu_time = time.perf_counter(), sum(os.times()[2:4])
    run_saraug(checkout, *arguments, "--configfile", "study.yaml", working_directory=working_directory)
    return time.perf_counter() - start_time, sum(os.times()[2:4]) - start_cpu_time


def create_symlinks(files: list[Path], count: int, output_directory: Path) -> list[Path]:
    """Create `count` symlinks that cycle through `files`, each in a subdirectory named after its target's parent."""
    links = []
    for index in range(count):
        file = files[index % len(files)]
        links.append(output_directory / file.parent.name / f"{index:06d}{file.suffix}")
        links[-1].parent.mkdir(parents=True, exist_ok=True)
        links[-1].symlink_to(file.resolve())
    return links
