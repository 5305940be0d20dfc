"""The chip set: an `xarray.Dataset` with `image(chip, range, cross_range)`, illuminated from the bottom edge."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from saraug.errors import InputError

DIMS = ("chip", "range", "cross_range")
BLOCK_CHIPS, BLOCK_BYTES = 64, 2**27


def make_chips(
    images: np.ndarray, table: pd.DataFrame, attrs: Mapping[Any, Any], mask: np.ndarray | None = None
) -> xr.Dataset:
    """Return a chip set from N×H×W `images`, a `table` of N rows, `attrs`, and an optional N×H×W `mask`."""
    variables = {"image": (DIMS, images)} | ({} if mask is None else {"mask": (DIMS, mask)})
    # `fastpath` skips xarray's datetime inference on string columns.
    coords = {name: xr.Variable("chip", _to_array(column), fastpath=True) for name, column in table.items()}
    return xr.Dataset(variables, coords, dict(attrs))


def _to_array(column: pd.Series) -> np.ndarray:
    return column.to_numpy() if column.dtype.kind in "fiub" else column.to_numpy(object, na_value="")


def get_chip_table(chips: xr.Dataset) -> pd.DataFrame:
    """Return the per-chip coordinates of `chips`, with one row per chip."""
    columns = {str(name): coord.values for name, coord in chips.coords.variables.items() if coord.dims == ("chip",)}
    return pd.DataFrame({name: col.astype(object) if col.dtype.kind in "TU" else col for name, col in columns.items()})


def join_tables(tables: Iterable[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate chip `tables`. Text columns that a table lacks are filled with ""."""
    joined = pd.concat(tables, ignore_index=True)
    return joined.fillna({name: "" for name, column in joined.items() if column.dtype.kind not in "fiub"})


def replace_images(chips: xr.Dataset, images: np.ndarray, **attrs: Any) -> xr.Dataset:
    """Return `chips` with the N×H×W `images` in place of its own, and with `attrs` added."""
    return chips.assign(image=(DIMS, images)).assign_attrs(attrs)


def extend_preparation(chips: xr.Dataset, step: str, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the preprocessing steps to replay at inference time, with `step` appended."""
    return [*chips.attrs.get("preparation", []), {step: settings}]


def limit_block_size(count: int, chips: xr.Dataset) -> int:
    """Reduce `count` so that a block of that many chips fits in `BLOCK_BYTES`."""
    return max(1, min(count, BLOCK_BYTES * chips.sizes["chip"] // max(1, chips.image.nbytes)))


class ArrayBuilder:
    """Concatenates arrays in place, without a second copy. Preallocates `capacity` rows and grows as needed."""

    def __init__(self, capacity: int) -> None:
        self.array, self.row_count, self.capacity = np.empty(0), 0, capacity

    def append(self, rows: np.ndarray) -> None:
        """Append `rows` along the first axis, promoting the dtype if needed."""
        start, self.row_count = self.row_count, self.row_count + len(rows)
        if not start:
            self.array = np.empty((max(self.row_count, self.capacity), *rows.shape[1:]), rows.dtype)
        elif rows.dtype != self.array.dtype:
            self.array = self.array.astype(np.result_type(self.array, rows), copy=False)
        if self.row_count > len(self.array):
            self.array.resize((max(self.row_count, len(self.array) * 9 // 8), *rows.shape[1:]), refcheck=False)
        self.array[start : self.row_count] = rows

    def to_array(self) -> np.ndarray:
        """Trim the unused capacity, and return the array."""
        self.array.resize((self.row_count, *self.array.shape[1:]), refcheck=False)
        return self.array


def join_chips(blocks: Iterable[xr.Dataset], capacity: int = 0) -> xr.Dataset:
    """Concatenate chip sets into one. `capacity` is the expected chip count, for preallocation."""
    images, masks, tables, attrs = ArrayBuilder(capacity), ArrayBuilder(capacity), [], None
    for block in blocks:
        images.append(block.variables["image"].values)
        if "mask" in block:
            masks.append(block.variables["mask"].values)
        tables.append(get_chip_table(block))
        attrs = block.attrs if attrs is None else attrs
    mask = masks.to_array() if masks.row_count == images.row_count else None
    return make_chips(images.to_array(), join_tables(tables), attrs or {}, mask)


def require_masks(chips: xr.Dataset, step: str) -> np.ndarray:
    """Return the N×H×W masks of `chips`, or raise an `InputError` that names `step`."""
    if "mask" not in chips:
        raise InputError(
            f"`{step}` needs masks, and {chips.source.values[0]} has none. "
            "Set `masks` on its data set, or add the step `segment` before it."
        )
    return chips["mask"].values
