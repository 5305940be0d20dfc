"""The training runs of `training.py` on one GPU: one seed alone, and several concurrently, in one process each.

The baseline gets the same number of processes. Each process has trained one epoch before timing starts.
"""

import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from timing import create_parser

# isort: split
import torch
from training import time_training, write_datasets

CASES = ["smpl+lsm", "resnet18+lsm", "resnet18+advoe"]


def time_concurrent_training(
    case: str, variant: str, epochs: int, directory: Path, barrier, seed: int
) -> tuple[float, float]:
    """Warm up, wait at `barrier` for the other processes, and return the result of `time_training`."""
    time_training(case, variant, 1, directory, "cuda")
    barrier.wait()
    return time_training(case, variant, epochs, directory, "cuda", seed)


def main() -> None:
    argument_parser = create_parser(__doc__)
    argument_parser.add_argument("--epochs", type=int, default=60)
    argument_parser.add_argument("--cases", nargs="+", default=CASES, metavar="MODEL+OBJECTIVE")
    argument_parser.add_argument("--at-once", nargs="+", type=int, default=[1, 4], metavar="SEEDS")
    arguments = argument_parser.parse_args()
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory, context.Manager() as manager:
        write_datasets(arguments.data, Path(directory))
        for count in arguments.at_once:
            for variant in ("baseline", "bfloat16"):
                with ProcessPoolExecutor(count, context) as pool:
                    for case in arguments.cases:
                        run_seed = partial(
                            time_concurrent_training,
                            case,
                            variant,
                            arguments.epochs,
                            Path(directory),
                            manager.Barrier(count),
                        )
                        times, accuracies = zip(*pool.map(run_seed, range(count)), strict=True)
                        elapsed_s, accuracy = max(times) / count, statistics.mean(accuracies)
                        print(
                            f"{count} at once, {variant}, {case}: {elapsed_s:.2f} s per seed, accuracy {accuracy:.1f}",
                            flush=True,
                        )


if __name__ == "__main__":
    main()
