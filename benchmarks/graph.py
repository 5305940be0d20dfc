"""Time and peak memory of the k-NN graph, for MSTAR's 2,747 training chips and for ten times as many.

python benchmarks/graph.py DATA_DIR SCRATCH_DIR
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import saraug
import xarray as xr
from saraug.chips.model import replace_images
from saraug.chips.storage import Chips, write_blocks

TRAINING_CHIP_COUNT = 2747


def read_training_set(data_directory: Path) -> Iterator[xr.Dataset]:
    """Yield the blocks of MSTAR's 17° chips under `data_directory`."""
    return Chips([saraug.read_chips(data_directory / "mstar_jpeg", size_px=128, depressions=[17])]).iter_blocks()


def read_tenfold_set(data_directory: Path) -> Iterator[xr.Dataset]:
    """Yield all JPEGs under `data_directory`, then their horizontal flips, then their vertical flips as new classes."""
    chips = Chips([saraug.read_chips(data_directory / name, size_px=128) for name in ("mstar_jpeg", "mstar_variants")])
    for repeat, axes in enumerate([(), 2, 1]):
        for block in chips.iter_blocks(chips.table.index[: 10 * TRAINING_CHIP_COUNT - repeat * len(chips.table)]):
            labels = block.label.values + (" flipped" if axes == 1 else "")
            yield replace_images(block, np.flip(block.image.values, axes).copy()).assign_coords(label=("chip", labels))


def write_store(read_blocks: Callable[[Path], Iterator[xr.Dataset]], data_directory: Path, path: Path) -> None:
    """Write the blocks of `read_blocks(data_directory)` to the store at `path`."""
    write_blocks(read_blocks(data_directory), path)


def measure_graph(path: Path) -> str:
    """Build the graph of the store at `path`, propagate once, and return a line of measurements."""
    from saraug.learning.hardware import configure_process
    from saraug.learning.unlabelled.dataset import UnlabelledDataset
    from saraug.learning.unlabelled.graph import KnnGraph
    from saraug.learning.unlabelled.propagation import SEQUENCE_ABSORPTION, AbsorbingRandomWalk

    configure_process("cpu", 1)
    start = time.perf_counter()
    dataset = UnlabelledDataset([saraug.open_chips(path)])
    graph = KnnGraph.from_dataset(dataset)
    graph_s = time.perf_counter() - start
    fraction = graph.compute_sequence_fraction()
    walk = AbsorbingRandomWalk(graph.compute_edge_weights(), SEQUENCE_ABSORPTION, np.zeros(len(dataset), bool))
    walk.propagate_values(np.ones((len(dataset), 10)))
    propagation_s, labels = time.perf_counter() - start - graph_s, dataset.table.label.to_numpy()
    return (
        f"{len(dataset)} chips: graph {graph_s:.1f} s, one propagation {propagation_s:.1f} s, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB; {fraction:.0%} on azimuth sequences; "
        f"nearest-neighbour accuracy {np.mean(labels[graph.neighbours[:, 0]] == labels):.1%}"
    )


if __name__ == "__main__":
    data_directory, scratch_directory = map(Path, sys.argv[1:3])
    # One process per task, so that the peak memory is that of one graph.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as executor:
        for name, read_blocks in (("training", read_training_set), ("tenfold", read_tenfold_set)):
            if not (path := scratch_directory / f"{name}.zarr").exists():
                executor.submit(write_store, read_blocks, data_directory, path).result()
            print(executor.submit(measure_graph, path).result(), flush=True)
