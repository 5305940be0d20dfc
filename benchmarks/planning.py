"""The dry-run time of the `paper` preset, optionally compared with an earlier checkout."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from timing import CHECKOUT, get_environment

# Simulated data replaces the data sets, which changes the plan by one job.
CONFIG = ["preset=paper", "simulation={mstar_classes: [a], mstar_chips: {17: 1}}"]


def time_dry_run(checkout: Path) -> tuple[float, int]:
    """Return the wall-clock time in seconds, and the job count."""
    paths = ["--snakefile", str(checkout.resolve() / "Snakefile")]
    paths += ["--workflow-profile", str(checkout.resolve() / "profiles" / "default")]
    with tempfile.TemporaryDirectory() as directory, Path(directory, "output").open("w+") as output:
        start_time = time.perf_counter()
        command = [sys.executable, "-m", "snakemake", *paths, "--dry-run", "--config", *CONFIG]
        subprocess.run(command, cwd=directory, env=get_environment(checkout), stdout=output, stderr=output, check=True)
        duration_s = time.perf_counter() - start_time
        output.seek(0)
        return duration_s, int(re.findall(r"^total +(\d+)", output.read(), re.MULTILINE)[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path, nargs="?", help="a checkout of another commit")
    parser.add_argument("--repeats", type=int, default=2, help="the number of runs; the fastest is reported")
    arguments = parser.parse_args()
    runs = [
        min(time_dry_run(checkout) for _ in range(arguments.repeats))
        for checkout in filter(None, (CHECKOUT, arguments.earlier))
    ]
    summaries = [f"{duration_s:.1f} s for {job_count} jobs" for duration_s, job_count in runs]
    print(summaries[0] + (f", earlier {summaries[1]}, {runs[1][0] / runs[0][0]:.2f}×" if summaries[1:] else ""))


if __name__ == "__main__":
    main()
