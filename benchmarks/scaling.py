"""Times readers, layouts, inspect, split, export, calibrate and the rest of the API at 500 and 5,000 chips.

Each line gives seconds and, for some calls, peak allocated memory. Command times include interpreter startup.
"""

import json
import logging
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from pathlib import Path

from timing import create_parser, measure_seconds

# isort: split
import h5py
import numpy as np
import pandas as pd
import saraug
import tifffile
import torch
import xarray as xr
from PIL import Image
from saraug.augment.split import select_split
from saraug.chips.storage import Chips
from saraug.settings.steps import Split
from scipy.io import savemat

CHIP_COUNT, SIDE_PX, CHIPS_PER_SCENE = 500, 128, 4
Benchmarks = dict[str, Callable[[], object]]


def write_layouts(chips: xr.Dataset, directory: Path) -> dict[str, Path]:
    """Write `chips` in every layout. File names contain no MSTAR ID, so that `split` runs its pixel search."""
    levels, labels = np.rint(255 * chips.image.values).astype(np.uint8), chips.label.values
    names = [f"{label}/{index:05d}.jpg" for index, label in enumerate(labels)]
    for name, image in zip(names, levels, strict=True):
        (directory / "classes" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(directory / "classes" / name)
    pd.DataFrame({"path": [f"classes/{name}" for name in names], "label": labels}).to_csv(directory / "list.csv")
    np.save(directory / "stack.npy", levels)
    savemat(directory / "stack.mat", {"images": np.moveaxis(levels, 0, 2)})
    tifffile.imwrite(directory / "stack.tif", levels, photometric="minisblack")
    with h5py.File(directory / "stack.h5", "w") as file:
        file["images"], file["labels"] = levels, pd.factorize(labels)[0]
    paths = {"class directories": "classes", "a manifest": "list.csv"}
    paths |= {f"a .{suffix} stack": f"stack.{suffix}" for suffix in ("npy", "mat", "tif", "h5")}
    write_scenes(levels, directory)
    return {name: directory / path for name, path in (paths | {f"{kind} boxes": kind for kind in BOX_KINDS}).items()}


BOX_KINDS = ("YOLO", "VOC", "COCO")


def write_scenes(levels: np.ndarray, directory: Path) -> None:
    scenes = (
        levels.reshape(-1, CHIPS_PER_SCENE, SIDE_PX, SIDE_PX)
        .swapaxes(1, 2)
        .reshape(-1, SIDE_PX, CHIPS_PER_SCENE * SIDE_PX)
    )
    lefts, indices = range(32, scenes.shape[2], SIDE_PX), range(len(scenes))
    yolo = "".join(f"0 {(left + 32) / scenes.shape[2]} 0.5 {64 / scenes.shape[2]} 0.5\n" for left in lefts)
    corners = "<xmin>{}</xmin><ymin>32</ymin><xmax>{}</xmax><ymax>96</ymax>"
    voc = "".join(f"<object><name>car</name><bndbox>{corners.format(x, x + 64)}</bndbox></object>" for x in lefts)
    for kind in BOX_KINDS:
        (directory / kind).mkdir()
        for index in indices:
            Image.fromarray(scenes[index]).save(directory / kind / f"{index}.jpg")
    for index in indices:
        (directory / "YOLO" / f"{index}.txt").write_text(yolo)
        (directory / "VOC" / f"{index}.xml").write_text(f"<annotation>{voc}</annotation>")
    coco = {
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in indices],
        "annotations": [
            {"image_id": index, "category_id": 1, "bbox": [x, 32, 64, 64]} for index in indices for x in lefts
        ],
        "categories": [{"id": 1, "name": "car"}],
    }
    (directory / "COCO" / "annotations.json").write_text(json.dumps(coco))


def build_api_benchmarks(
    paths: dict[str, Path], pool: xr.Dataset, model: saraug.Recognizer, directory: Path
) -> Benchmarks:
    chips = saraug.read_chips(paths["class directories"])
    masked, source, batch = saraug.segment(chips), Chips([chips]), model.inputs(chips)
    saraug.save_chips(chips, directory / "saved")

    def make_output_path() -> Path:
        return Path(tempfile.mkdtemp(dir=directory), "new")

    return {f"read {name}": lambda path=path: saraug.read_chips(path) for name, path in paths.items()} | {
        "as_chips": lambda: saraug.as_chips(chips.image.values, chips.label.values),
        "save_chips": lambda: saraug.save_chips(chips, make_output_path()),
        "open_chips, and load": lambda: saraug.open_chips(directory / "saved").load(),
        "export_chips, png": lambda: saraug.export_chips(chips, make_output_path()),
        "export_chips, npz": lambda: saraug.export_chips(chips, make_output_path(), "npz"),
        "split, with duplicates": lambda: select_split(source, source.table, Split(part="train")),
        "segment": lambda: saraug.segment(chips),
        "transfer_clutter": lambda: saraug.transfer_clutter(masked, pool),
        "vary_contrast": lambda: saraug.vary_contrast(chips),
        "ChipDataset": lambda: saraug.ChipDataset(chips),
        "Augment": lambda: [augment(minibatch) for augment in [saraug.Augment()] for minibatch in batch.split(64)],
        "train, one epoch": lambda: saraug.train(chips, epochs=1, min_epoch_chips=1),
        "predict": lambda: model.predict(chips),
        "predict, from files": lambda: model.predict(paths["class directories"]),
        "calibrate": lambda: model.calibrate(chips),
    }


def build_cli_benchmarks(paths: dict[str, Path], model: Path, directory: Path) -> Benchmarks:
    def make_command(*arguments: object) -> Callable[[], object]:
        argv = [sys.executable, "-c", "from saraug.cli import main; main()", *map(str, arguments)]
        return lambda: subprocess.run(argv, cwd=tempfile.mkdtemp(dir=directory), check=True, capture_output=True)

    return {
        "saraug inspect": make_command("inspect", paths["class directories"]),
        "saraug export": make_command("export", paths["class directories"], "out"),
        "saraug export, onnx": make_command("export", model, "m.onnx"),
        "saraug predict": make_command("predict", model, paths["class directories"]),
    }


def measure_call(work: Callable[[], object], trace_memory: bool) -> str:
    """Time `work`. With `trace_memory`, measure peak memory in a separate run, because tracing is slow."""
    # Repeat short runs: a virtual machine's first page faults can take seconds per gigabyte.
    elapsed = measure_seconds(work, 1)
    summary = f"{min(elapsed, measure_seconds(work, 1)) if elapsed < 4 else elapsed:6.2f} s"
    if trace_memory:
        tracemalloc.start()
        result, peak = work(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        summary += f" {peak / 1e6:5.0f} MB, {peak / result.nbytes:.2f}× the result"
    return summary


def main() -> None:
    options = create_parser(__doc__.splitlines()[0])
    options.add_argument("model", type=Path, help="a model trained on MSTAR's JPEGs")
    options.add_argument("--only", nargs="+", default=[""], help="substrings of the benchmark names")
    arguments = options.parse_args()
    torch.set_num_threads(1)
    logging.disable()
    all_chips = saraug.read_chips(arguments.data / "mstar_jpeg", depressions=[15, 17], size_px=SIDE_PX)
    pool, model = saraug.read_chips(arguments.data / "clutter", label_folder=-1), saraug.load(arguments.model)
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        suites = []
        for count, directory in ((CHIP_COUNT, Path(small)), (10 * CHIP_COUNT, Path(large))):
            paths = write_layouts(all_chips.isel(chip=np.arange(count) * all_chips.sizes["chip"] // count), directory)
            suites.append(
                build_api_benchmarks(paths, pool, model, directory)
                | build_cli_benchmarks(paths, arguments.model.resolve(), directory)
            )
        print(f"{CHIP_COUNT} chips | {10 * CHIP_COUNT}")
        for name in (name for name in suites[0] if any(substring in name for substring in arguments.only)):
            suites[0][name]()  # imports and compiles
            trace_memory = name in ("transfer_clutter", "vary_contrast", "read class directories")
            print(f"{name:26}", " | ".join(measure_call(work[name], trace_memory) for work in suites), flush=True)


if __name__ == "__main__":
    main()
