"""Each stage through the Python API, the workflow and the CLI, at a typical size and 10× that, on one core.

The workflow time is a complete `saraug run` for that stage's artifact, with the earlier stages cached.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from timing import create_parser, measure_seconds

# isort: split
import saraug
import yaml
from saraug.planning.plan import Plan

OFFSETS = [-4, -3, -2, -1, 0, 1, 2, 3, 4]
JPEG_COUNT, RAW_CHIP_COUNT = 500, 72


def link_files(source: Path, pattern: str, count: int, directory: Path) -> Path:
    """Symlink `count` evenly spaced files of `source` into `directory`, preserving their relative paths."""
    files = sorted(source.rglob(pattern))
    for index in range(count):
        file = files[index * len(files) // count]
        link = directory / file.relative_to(source)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(file.resolve())
    return directory


def create_config(data: Path, directory: Path, scale: int) -> dict[str, Any]:
    jpegs = link_files(data / "mstar_jpeg", "*.jpeg", JPEG_COUNT * scale, directory / "jpegs")
    raw = link_files(data / "mstar_raw", "HB*.0??", RAW_CHIP_COUNT * scale, directory / "raw")
    return {
        "preset": "none",
        "results_dir": str(directory / "results"),
        "seeds": 1,
        "datasets": {
            "ingest": {"path": str(jpegs), "size_px": 128},
            "raw": {"path": str(raw)},
            "clutter": {"path": str(data.resolve() / "clutter"), "label_folder": -1},
        },
        "chipsets": {
            "segment": {"from": "ingest", "steps": ["segment"]},
            "transfer": {"from": "segment", "steps": [{"transfer": {"pool": "clutter"}}]},
            "contrast": {"from": "ingest", "steps": ["contrast"]},
            "poses": {"from": "raw", "steps": [{"poses": {"azimuth_offsets": OFFSETS}}]},
            **{part: {"from": "ingest", "steps": [{"split": {"part": part}}]} for part in ("train", "test")},
        },
        "recipes": {"default": {"epochs": 2, "min_epoch_chips": 1}},
        "experiments": {"study": {"train_sets": {"train": "train"}, "test_sets": {"test": "test"}}},
    }


def get_api_calls(config: dict[str, Any]) -> dict[str, Callable[[], object]]:
    paths = {name: dataset["path"] for name, dataset in config["datasets"].items()}
    chips, raw = saraug.read_chips(paths["ingest"], size_px=128), saraug.read_chips(paths["raw"])
    masked, pool = saraug.segment(chips), saraug.read_chips(paths["clutter"], label_folder=-1)
    return {
        "ingest": lambda: saraug.read_chips(paths["ingest"], size_px=128),
        "segment": lambda: saraug.segment(chips),
        "transfer": lambda: saraug.transfer_clutter(masked, pool),
        "contrast": lambda: saraug.vary_contrast(chips),
        "poses": lambda: saraug.synthesize_poses(saraug.fit_phase_history(raw, threads=1), OFFSETS, threads=1),
        "export": lambda: saraug.export_chips(chips, tempfile.mkdtemp(dir=Path(paths["raw"]).parent)),
    }


def measure_stages(data: Path, directory: Path, scale: int) -> None:
    config = create_config(data, directory, scale)
    (directory / "study.yaml").write_text(yaml.safe_dump(config))
    plan, functions = Plan(config), get_api_calls(config)

    def time_command(*arguments: object) -> float:
        command_line = [Path(sys.executable).with_name("saraug"), *map(str, arguments), "--configfile", "study.yaml"]
        return measure_seconds(lambda: subprocess.run(command_line, cwd=directory, check=True, capture_output=True), 1)

    print(f"{JPEG_COUNT * scale} JPEGs, {RAW_CHIP_COUNT * scale} raw chips")
    time_command("run", *(plan.plan_chips(name)[0].path for name in ("raw", "clutter")), "--cores", 1)
    for name in ("ingest", "segment", "transfer", "contrast", "poses"):
        path = plan.plan_chips(name)[0].path
        duration_s, cost = (
            time_command("run", path, "--cores", 1),
            json.loads((path / "settings.json").read_text())["cost"],
        )
        print(
            f"  {name}: Python {measure_seconds(functions[name], 1):.2f} s; workflow {duration_s:.1f} s, "
            f"its last job {cost['seconds']:.1f} s in {cost['peak_mb']} MB",
            flush=True,
        )
    python_s, command_s = measure_seconds(functions["export"], 1), time_command("export", "ingest", "out")
    print(f"  export: Python {python_s:.2f} s; command {command_s:.1f} s")
    print(f"  two epochs, scores and report: workflow {time_command('run', '--cores', 1):.1f} s", flush=True)


def main() -> None:
    data = create_parser(__doc__).parse_args().data
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as directory:
            measure_stages(data, Path(directory), scale)


if __name__ == "__main__":
    main()
