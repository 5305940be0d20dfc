"""A training step of `resnet18+advoe`, which is 90% of the `paper` preset's time, against an earlier checkout.

The checkouts alternate, and the fastest step of each counts. The floor is its FLOPs at the core's peak rate.
"""

import argparse
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import timing  # noqa: F401 (one thread)

BATCH_SIZE = 128


@cache
def build_step(checkout: Path) -> Callable[[], object]:
    """Return a function that runs one training step with the code of `checkout`."""
    sys.path.insert(0, str(checkout.resolve() / "workflow"))
    import torch
    from saraug.learning import hardware
    from saraug.plugins import load_import_path
    from saraug.settings.learning import MODELS, OBJECTIVES, Recipe

    # By string: the function has another name in d251340 and earlier.
    configure = vars(hardware).get("configure_process") or vars(hardware)["prepare"]
    device, loss = configure("cpu", 1), load_import_path(OBJECTIVES["advoe"][0])
    network = load_import_path(MODELS["resnet18"])(7, 64, 0.3).to(memory_format=torch.channels_last)
    optimizer, images = torch.optim.Adam(network.parameters(), fused=True), torch.rand(BATCH_SIZE, 1, 64, 64)
    batch = sys.modules[loss.__module__].Batch(images, torch.randint(7, (BATCH_SIZE,)), images.flip(2))

    def run_step() -> None:
        with hardware.autocast(device, "auto"):
            value, _ = loss(network, batch, Recipe(epsilon=8))
        value.backward()
        optimizer.step()
        optimizer.zero_grad()

    return run_step


def time_step_ms(checkout: Path) -> float:
    """Return the CPU milliseconds per chip of one step of `checkout`."""
    run_step = build_step(checkout)
    started = time.process_time()
    run_step()
    return 1e3 * (time.process_time() - started) / BATCH_SIZE


def compute_floor_ms(checkout: Path) -> float:
    """Return the milliseconds per chip that the FLOPs of one step of `checkout` take at the peak rate."""
    run_step = build_step(checkout)
    from torch.utils.flop_counter import FlopCounterMode
    from training import measure_peak_flops_by_precision

    with FlopCounterMode(display=False) as counter:
        run_step()
    return 1e3 * counter.get_total_flops() / BATCH_SIZE / max(measure_peak_flops_by_precision().values())


def main() -> None:
    argument_parser = argparse.ArgumentParser(description=__doc__)
    argument_parser.add_argument("earlier", type=Path, nargs="?", help="a checkout of another commit")
    argument_parser.add_argument("--repeats", type=int, default=5)
    arguments = argument_parser.parse_args()
    checkouts = list(filter(None, (Path(__file__).parents[1], arguments.earlier)))
    pools = [ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in checkouts]
    rounds = [
        [pool.submit(time_step_ms, checkout).result() for pool, checkout in zip(pools, checkouts, strict=True)]
        for _ in range(arguments.repeats)
    ]
    current_ms, *earlier = map(min, zip(*rounds, strict=True))
    print(
        f"{current_ms:.1f} ms per chip",
        *(f"earlier {earlier_ms:.1f}, {earlier_ms / current_ms:.2f}×" for earlier_ms in earlier),
        sep="; ",
    )
    print(f"floor: {pools[0].submit(compute_floor_ms, checkouts[0]).result():.1f} ms")


if __name__ == "__main__":
    main()
