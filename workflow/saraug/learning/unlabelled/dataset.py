"""Unlabelled chips, deduplicated and ordered by pixel hash, so that no label can leak into training."""

import hashlib
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import numpy as np
import pandas as pd
import torch
import xarray as xr
from torch import Tensor

from saraug.chips.arrays import DEFAULT_COLUMNS
from saraug.chips.model import get_chip_table, join_tables, make_chips
from saraug.chips.sizing import crop_centre
from saraug.chips.storage import ZARR_DIRECTORY_NAME, Chips, open_chips, write_blocks

# The other columns come from directory and file names, which may reveal the class. `file` is only used in messages.
RETAINED_COLUMNS = ["extent_px", "object_px", "file"]


class UnlabelledDataset:
    """The distinct images of the chip sets `parts`. Each is a node of the graph, and nodes are sorted by `hashes`.

    `table` has one row per node, and `chips.table` one per input chip. `node_rows` maps a node to its first row in
    `chips.table`, and `row_nodes` maps each row to its node.
    """

    def __init__(self, parts: Sequence[xr.Dataset]) -> None:
        # A mask may be derived from the outline of the chip's class.
        self.chips = Chips([part.drop_vars("mask", errors="ignore") for part in parts])
        hashes = _hash_images(self.chips.iter_blocks())
        self.hashes, self.node_rows, self.row_nodes = np.unique(hashes, return_index=True, return_inverse=True)
        self.table = self.chips.table.loc[self.node_rows]

    @classmethod
    def from_blocks_on_disk(cls, blocks: Iterable[xr.Dataset]) -> Self:
        """Write `blocks`, which may exceed the memory, to a temporary store that is deleted with the result."""
        with ExitStack() as cleanup:
            directory = Path(cleanup.enter_context(TemporaryDirectory(prefix="saraug-")))
            write_blocks(blocks, directory / ZARR_DIRECTORY_NAME)
            dataset = cls([open_chips(directory)])
            weakref.finalize(dataset, cleanup.pop_all().close)
        return dataset

    def __len__(self) -> int:
        return len(self.node_rows)

    def iter_blocks(self) -> Iterator[xr.Dataset]:
        """Yield the distinct chips in storage order, which is the fastest to read."""
        return self.chips.iter_blocks(self.node_rows)

    def map_blocks(self, function: Callable[[xr.Dataset], Tensor]) -> Tensor:
        """Apply `function`, which returns one row per chip, to each block, and return all rows in node order."""
        nodes, start, result = torch.from_numpy(self.node_rows.argsort()), 0, torch.empty(0)
        for output in map(function, self.iter_blocks()):
            result = result if start else output.new_empty(len(self), *output.shape[1:])
            result[nodes[start : start + len(output)]] = output
            start += len(output)
        return result

    def find_nodes(self, chips: Chips, rows: pd.DataFrame) -> np.ndarray:
        """Return the node with the same pixels as each of the `rows` of `chips`, or −1 if there is none."""
        return pd.Index(self.hashes).get_indexer(pd.Index(_hash_images(chips.iter_blocks(rows.index))))

    def to_labelled_chips(self, labels: pd.Series, blocks: Sequence[xr.Dataset]) -> xr.Dataset:
        """Return a chip set with `labels`, which are indexed by node.

        `blocks` holds the preprocessed chips of those nodes, in storage order.
        """
        shape, nodes = np.min([block.image.shape[1:] for block in blocks], 0), labels.index.to_numpy()
        images = np.concatenate([crop_centre(block.image.values, *shape) for block in blocks])
        order, hashes = self.node_rows[nodes].argsort().argsort(), self.hashes[nodes]
        table = join_tables(map(get_chip_table, blocks)).iloc[order].filter(RETAINED_COLUMNS)
        table = table.assign(label=labels.to_numpy(), source=hashes, digest=hashes, is_proposed=True, **DEFAULT_COLUMNS)
        return make_chips(images[order], table, blocks[0].attrs)


def _hash_images(blocks: Iterable[xr.Dataset]) -> np.ndarray:
    images = (np.ascontiguousarray(image) for block in blocks for image in block.image.values)
    return np.array([hashlib.sha256(image.data).hexdigest()[:16] for image in images], object)
