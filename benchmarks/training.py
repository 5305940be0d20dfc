"""Complete training runs on one core: the published code's method, then saraug's in each native precision.

Each runs in a separate process, as saraug's allocator settings would otherwise speed up the baseline. The data is
SAMPLE's measured training chips, five classes; accuracy is on its 17° chips.
"""

import os
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from timing import create_parser, measure_seconds

# isort: split
import baseline
import saraug
import torch
from saraug.learning.detectors.base import compute_outputs
from saraug.learning.hardware import configure_process, uses_bfloat16
from saraug.learning.kernels import pooling
from saraug.learning.kernels.native import convert_to_native_layers
from saraug.learning.training.batch import Batch
from saraug.learning.training.loop import TrainingData, fit_network
from saraug.plugins import load_import_path
from saraug.settings.learning import MODELS, OBJECTIVES, Recipe
from torch.utils.flop_counter import FlopCounterMode

CASES = ["smpl+lsm", "aconvnet+lsm", "heiligers+lsm"]


def write_datasets(data: Path, directory: Path) -> None:
    """Write the training, test and outlier chips of `data` to `directory`, as chip sets and as PNGs."""
    sets = {
        "train": saraug.read_chips(data / "sample", depressions=[14, 15, 16]),
        "test": saraug.read_chips(data / "sample", depressions=[17]),
        "ships": saraug.read_chips(data / "ships", size_px=128).isel(chip=slice(512)),
    }
    for key, chips in sets.items():
        saraug.save_chips(chips, directory / key)
        saraug.export_chips(chips, directory / f"{key}_png")


def build_recipe(variant: str, epochs: int) -> Recipe:
    """Return the recipe of `epochs` epochs for `variant`, which is "baseline" or a precision."""
    precision = "float32" if variant == "baseline" else variant
    return Recipe(epochs=epochs, crop_px=64, noise=0.1, dropout=0.1, epsilon=8, precision=precision)


def time_training(
    case: str, variant: str, epochs: int, directory: Path, device: str = "cpu", seed: int = 0
) -> tuple[float, float]:
    """Train `case` (MODEL+OBJECTIVE) on the sets in `directory`; return the seconds and test accuracy in percent."""
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "This DataLoader will create")
    (model, objective), recipe = case.split("+"), build_recipe(variant, epochs)
    chips, test, ships = (
        saraug.ChipDataset(saraug.open_chips(directory / name)) for name in ("train", "test", "ships")
    )
    uses_outliers = objective == "advoe"
    pooling.MIN_COMPILED_CHIP_PASSES = 0  # so that a single epoch compiles the kernels
    torch.manual_seed(seed)
    network = load_import_path(MODELS[model])(5, 64, recipe.dropout)
    if variant == "baseline":
        paths, outlier_paths = (
            sorted((directory / name).rglob("*.png"), key=lambda path: path.name) for name in ("train_png", "ships_png")
        )
        started = time.perf_counter()
        outlier_dataset = baseline.PngDataset(outlier_paths, ships.labels) if uses_outliers else None
        network = baseline.convert_to_published_layers(convert_to_native_layers(network)).to(device)
        baseline.train_network(network, baseline.PngDataset(paths, chips.labels), outlier_dataset, recipe, 5)
    else:
        configure_process(device, 1)
        started = time.perf_counter()
        images, labels, outliers = (tensor.to(device) for tensor in (chips.images, chips.labels, ships.images))
        data = TrainingData(
            images.__getitem__, labels, len(chips), outliers.__getitem__ if uses_outliers else None, len(ships)
        )
        fit_network(network, objective, data, recipe, seed)
    next(network.parameters()).cpu()  # synchronizes with a GPU
    elapsed_s = time.perf_counter() - started
    is_correct = compute_outputs(network.eval(), test.images.to(device)).logits.argmax(1).cpu() == test.labels
    return elapsed_s, 100 * float(is_correct.float().mean())


def time_training_on_one_core(case: str, variant: str, epochs: int, directory: Path) -> tuple[float, float]:
    """Call `time_training` with this process pinned to one core."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # the baseline's workers too
    return time_training(case, variant, epochs, directory)


def count_flops_per_chip(case: str) -> float:
    """Return the floating-point operations per chip of one saraug training step of `case`."""
    (model, objective), recipe, images = case.split("+"), build_recipe("float32", 1), torch.rand(2, 1, 64, 64)
    network, loss = load_import_path(MODELS[model])(5, 64, recipe.dropout), load_import_path(OBJECTIVES[objective][0])
    with FlopCounterMode(display=False) as counter:
        loss(network, Batch(images, torch.arange(2), images), recipe)[0].backward()
    return counter.get_total_flops() / 2


def measure_peak_flops(dtype: torch.dtype) -> float:
    """Return the higher FLOP/s in `dtype` of a large matrix product and a wide convolution."""
    torch.set_num_threads(1)
    matrix = torch.randn(2048, 2048).to(dtype)
    maps, kernel = (
        torch.randn(shape).to(dtype, memory_format=torch.channels_last)
        for shape in ((16, 128, 34, 34), (128, 128, 3, 3))
    )
    product = 2 * 2048**3 / measure_seconds(lambda: matrix @ matrix)
    return max(product, 2 * kernel.numel() * 16 * 32**2 / measure_seconds(lambda: torch.conv2d(maps, kernel), 10))


def measure_peak_flops_by_precision() -> dict[str, float]:
    """Return the peak FLOP/s of each native precision. An emulated one is not used, and would take hours to time."""
    names = ["bfloat16", "float32"] if uses_bfloat16(torch.device("cpu"), "auto") else ["float32"]
    return {name: measure_peak_flops(getattr(torch, name)) for name in names}


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("--epochs", type=int, default=60)
    argument_parser.add_argument("--cases", nargs="+", default=CASES, metavar="MODEL+OBJECTIVE")
    arguments = argument_parser.parse_args()
    peaks = measure_peak_flops_by_precision()
    print(", ".join(f"peak {name}: {peak / 1e9:.0f} GFLOP/s" for name, peak in peaks.items()))
    with (
        tempfile.TemporaryDirectory() as directory,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        write_datasets(arguments.data, Path(directory))
        passes = saraug.open_chips(Path(directory, "train")).sizes["chip"] * arguments.epochs
        for case in arguments.cases:
            baseline_s, accuracy = pool.submit(
                time_training_on_one_core, case, "baseline", arguments.epochs, Path(directory)
            ).result()
            print(
                f"{case}, {arguments.epochs} epochs: baseline {baseline_s:.1f} s, accuracy {accuracy:.1f}", flush=True
            )
            for variant, peak in peaks.items():
                # The pooling kernels compile once per installation. Loading them is timed.
                pool.submit(
                    time_training_on_one_core, case.replace("advoe", "lsm"), variant, 1, Path(directory)
                ).result()
                elapsed_s, accuracy = pool.submit(
                    time_training_on_one_core, case, variant, arguments.epochs, Path(directory)
                ).result()
                peak_fraction = count_flops_per_chip(case) * passes / elapsed_s / peak
                speed = f"{elapsed_s:.1f} s, {baseline_s / elapsed_s:.2f}×, {peak_fraction:.0%} of peak"
                print(f"  {variant}: {speed}, accuracy {accuracy:.1f}", flush=True)


if __name__ == "__main__":
    main()
