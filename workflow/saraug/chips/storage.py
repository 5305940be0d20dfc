"""Block-wise Zarr storage of chip sets and estimates.

Zarr is imported lazily, because its import is slow and `saraug predict` does not need it.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr

from saraug.chips.model import BLOCK_CHIPS, get_chip_table, join_chips, join_tables, limit_block_size
from saraug.errors import wrap_read_errors

ZARR_DIRECTORY_NAME = "chips.zarr"
# A selection that uses a smaller fraction of the rows in the blocks it touches is copied, to keep reads fast.
MIN_SELECTION_DENSITY = 0.4


def write_blocks(blocks: Iterable[xr.Dataset], path: Path) -> None:
    """Write the chip sets `blocks` as one Zarr store at `path`."""
    from saraug.chips.zarr_writing import write_pixels

    write_pixels(blocks, path)


def write_selection(source: Path, rows: np.ndarray, path: Path, final_path: Path) -> Path | None:
    """Store `rows` of `source` as indices and return the directory they refer to, or None if they are too sparse."""
    from saraug.chips.zarr_reading import resolve_selection
    from saraug.chips.zarr_writing import write_rows

    root, parent_rows = resolve_selection(source / ZARR_DIRECTORY_NAME)
    rows = np.sort(rows if parent_rows is None else parent_rows[rows])
    if len(rows) <= MIN_SELECTION_DENSITY * BLOCK_CHIPS * (len(np.unique(rows // BLOCK_CHIPS)) - 1) or not len(rows):
        return None
    write_rows(rows, root, path, final_path)
    return root


def open_chips(path: str | Path) -> xr.Dataset:
    """Open a stored chip set or estimate, with lazily loaded pixels."""
    from saraug.chips.zarr_reading import open_zarr

    path = Path(path) / ZARR_DIRECTORY_NAME if (Path(path) / ZARR_DIRECTORY_NAME).is_dir() else Path(path)
    with wrap_read_errors(
        path, "a stored chip set", "Give a directory in store/chips, or one written by `save_chips`."
    ):
        return open_zarr(path)


class Chips:
    """A concatenation of chip sets, with metadata in `table` and pixels loaded on demand."""

    def __init__(self, parts: Sequence[xr.Dataset]) -> None:
        self.parts = parts
        self.part_offsets = np.cumsum([0, *(part.sizes["chip"] for part in parts)])
        self.table = join_tables(map(get_chip_table, parts))

    @classmethod
    def open(cls, paths: Iterable[Path]) -> Self:
        """Open the stored chip sets at `paths` as one, without reading their pixels."""
        return cls([open_chips(path) for path in paths])

    def iter_blocks(self, rows: Iterable[int] | None = None, size: int = 4 * BLOCK_CHIPS) -> Iterator[xr.Dataset]:
        """Yield `rows` of `table` in stored order, in blocks of at most `size` chips."""
        indices = np.arange(len(self.table)) if rows is None else np.sort(np.fromiter(rows, int))
        for part, start in zip(self.parts, self.part_offsets, strict=False):
            part_rows = indices[(indices >= start) & (indices < start + part.sizes["chip"])] - start
            block_size = limit_block_size(size, part)
            for offset in range(0, len(part_rows), block_size):
                block_rows = part_rows[offset : offset + block_size]
                is_contiguous = block_rows[-1] - block_rows[0] + 1 == len(block_rows)
                yield part.isel(
                    chip=slice(block_rows[0], block_rows[-1] + 1) if is_contiguous else block_rows
                ).compute()

    def load(self, rows: Iterable[int] | None = None) -> xr.Dataset:
        """Read the `rows` of `table`, or all rows, into one chip set in stored order."""
        rows = None if rows is None else list(rows)
        return join_chips(self.iter_blocks(rows), len(self.table) if rows is None else len(rows))
