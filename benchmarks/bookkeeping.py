"""The workflow's overhead, at a typical size and at ten times that size.

The first study has many files, and the second many jobs. Each line gives wall-clock seconds (CPU seconds).
"""

import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml
from timing import CHECKOUT, create_parser, time_saraug

FILE_COUNT, SEED_COUNT = 2000, 10
Steps = Iterator[tuple[str, list[object]]]


def copy_files(files: list[Path], count: int, directory: Path) -> None:
    """Copy `count` of `files`, appending an index to each so that git cannot deduplicate them."""
    for index in range(count):
        file = files[index * len(files) // count]
        (directory / file.parent.name).mkdir(parents=True, exist_ok=True)
        (directory / file.parent.name / f"{index}{file.suffix}").write_bytes(file.read_bytes() + b"%d" % index)


def write_config(directory: Path, **config: object) -> None:
    (directory / "study.yaml").write_text(yaml.safe_dump({"data_dir": ".", "results_dir": "results", **config}))


def generate_file_steps(files: list[Path], scale: int, directory: Path) -> Steps:
    copy_files(files, scale * FILE_COUNT, directory / "upstream" / "chips")
    git = ["git", "-C", directory / "upstream", "-c", "user.name=a", "-c", "user.email=a@localhost", "-c", "gc.auto=0"]
    for arguments in ("init -q", "config uploadpack.allowFilter true", "config uploadpack.allowAnySHA1InWant true"):
        subprocess.run([*git, *arguments.split()], check=True)
    for arguments in ("add -A", "commit -qm chips", "repack -qad --window=0"):
        subprocess.run([*git, *arguments.split()], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    download = {"url": (directory / "upstream").as_uri(), "commit": commit, "folder": "chips"}
    experiments = {"study": {"galleries": {"chips": {"rows": {"all": "mine"}}}}}
    datasets = {"downloaded": {"path": "absent", "download": download}, "local": {"path": "upstream/chips"}}
    for name, dataset in datasets.items():
        write_config(
            directory, cache_dir="cache", datasets={"mine": dataset | {"size_px": 64}}, experiments=experiments
        )
        yield f"{name} files, clean build", ["run"]
        yield f"{name} files, no-op run", ["run"]


def generate_job_steps(files: list[Path], scale: int, directory: Path) -> Steps:
    copy_files(files, 60, directory / "chips")
    config = {
        "datasets": {"mine": {"path": "chips", "size_px": 64}},
        "chipsets": {part: {"from": "mine", "steps": [{"split": {"part": part}}]} for part in ("train", "test")},
        "recipes": {"brief": {"epochs": 1, "crop_px": 32, "threshold": True}},
        "experiments": {
            "study": {"recipe": "brief", "models": ["smpl"], "train_sets": {"a": "train"}, "test_sets": {"b": "test"}}
        },
    }
    write_config(directory, seeds=scale * SEED_COUNT, **config)
    yield "seeds, clean build", ["run"]
    yield "seeds, no-op run", ["run"]
    write_config(directory, seeds=scale * SEED_COUNT + 1, **config)
    yield "one additional seed", ["run"]
    shutil.rmtree(directory / "results" / "tables")
    yield "republishing", ["run"]
    write_config(directory, seeds=1, **config)
    yield "prune to one seed", ["prune", "--delete"]


def time_steps(steps: Steps, directory: Path) -> dict[str, str]:
    times = {}
    for name, arguments in steps:
        wall_s, cpu_s = time_saraug(CHECKOUT, directory, *arguments)
        times[name] = f"{wall_s:5.1f} ({cpu_s:5.1f})"
    return times


def main() -> None:
    argument_parser = create_parser(__doc__.splitlines()[0])
    argument_parser.add_argument("--only", choices=["files", "jobs"])
    arguments = argument_parser.parse_args()
    files = sorted((arguments.data / "aircraft").glob("*/*"))
    for name, generate_steps, base_size in (
        ("files", generate_file_steps, FILE_COUNT),
        ("jobs", generate_job_steps, SEED_COUNT),
    ):
        if arguments.only in (name, None):
            timings = []
            for scale in (1, 10):
                with tempfile.TemporaryDirectory() as directory:
                    timings.append(time_steps(generate_steps(files, scale, Path(directory)), Path(directory)))
            print(f"{'':32}{base_size:13} | {10 * base_size:13}")
            for step in timings[0]:
                print(f"{step:32}{timings[0][step]} | {timings[1][step]}", flush=True)


if __name__ == "__main__":
    main()
