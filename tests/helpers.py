import os
import re
import subprocess
import sys
from pathlib import Path

import yaml
from saraug.planning.plan import Plan
from saraug.store.build import build_artifact

ROOT = Path(__file__).parents[1]
SARAUG_COMMAND = [sys.executable, "-c", "from saraug.cli import main; main()"]


def run_saraug(working_directory, *arguments, expect_success=True, env=None):
    """Run `saraug` in `working_directory`, assert that its success equals `ok`, and return its stdout and stderr."""
    process = subprocess.run(
        [*SARAUG_COMMAND, *map(str, arguments)],
        cwd=working_directory,
        env=os.environ | (env or {}),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert (process.returncode == 0) == expect_success, process.stdout
    assert "Traceback" not in process.stdout, process.stdout
    return process.stdout


def run_workflow(working_directory, config, *arguments, **options):
    (working_directory / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    cores = [] if "--cores" in arguments else ["--cores", "2"]
    return run_saraug(
        working_directory, "run", *arguments, "--verbose", *cores, "--configfile", "study.yaml", **options
    )


def parse_job_counts(output):
    table = output.partition("Job stats:")[2].partition("total")[0]
    return {rule: int(count) for rule, count in re.findall(r"^(\w+) +(\d+)$", table, re.MULTILINE)}


def build_in_process(artifact):
    """Build `artifact` and its inputs in this process, without Snakemake, and return its path."""
    for parent in artifact.parents:
        build_in_process(parent)
    if not artifact.path.exists():
        build_artifact(artifact.serialize_job(), artifact.path)
    return artifact.path


def build_results(config, experiment="study"):
    plan = Plan(config)
    plan.require_data([experiment])
    return build_in_process(plan.plan_experiment(experiment)) / "public"


def create_small_config(data_dir, results_dir, **experiment):
    """Return a config that trains for a few steps at 17° and tests at 15°."""
    return {
        "preset": "none",
        "data_dir": str(data_dir),
        "results_dir": str(results_dir),
        "seeds": 1,
        "datasets": {
            "raw": {"path": "mstar_raw"},
            "ships": {"path": "ships", "boxes": True, "size_px": 64},
        },
        "chipsets": {
            "train": {"from": "raw", "steps": [{"select": {"depressions": [17]}}]},
            "test": {"from": "raw", "steps": [{"select": {"depressions": [15]}}]},
        },
        "recipes": {"brief": {"epochs": 2, "batch_size": 16, "crop_px": 32}},
        "experiments": {
            "study": {"recipe": "brief", "train_sets": {"plain": "train"}, "test_sets": {"test": "test"}} | experiment
        },
    }
