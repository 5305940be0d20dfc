"""Opens a Zarr chip set of any format version, with lazily loaded pixels."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
import zarr
from xarray.backends import BackendEntrypoint, ZarrStore
from xarray.coding.common import lazy_elemwise_func, unpack_for_decoding

from saraug.chips.checked_store import CHECKSUMS, CheckedStore
from saraug.chips.palette import decode_pixels
from saraug.errors import InputError

FORMAT_VERSION = 2
# Attributes of a uint8 array that encodes float32 pixels.
SCALE_FACTOR, LEVELS = "scale_factor", "levels"
# A selection stores only the array `rows` and the attribute `rows_of`, the relative path of its parent chip set.
ROWS, ROWS_OF = "rows", "rows_of"
# Reads in about three quarters of the default pipeline's CPU time. An array keeps the pipeline it was opened with.
ZARR_CONFIG = {"codec_pipeline.path": "zarr.core.codec_pipeline.FusedCodecPipeline"}


def open_zarr(path: Path) -> xr.Dataset:
    """Open the Zarr chip set at `path` lazily, resolving a stored selection to its source."""
    with zarr.config.set(ZARR_CONFIG):
        root, rows = resolve_selection(path)
        chips = xr.open_dataset(root, engine=_Backend, cache=False)
    return chips if rows is None else chips.isel(chip=rows)


def resolve_selection(path: Path) -> tuple[Path, np.ndarray | None]:
    """Return the directory that stores the pixels and, if `path` is a selection, its row indices."""
    group = _open_group(path)
    if ROWS_OF not in group.attrs:
        return path, None
    root = Path(os.path.normpath(path / str(group.attrs[ROWS_OF])))
    root = root if root.is_dir() else (path / str(group.attrs[ROWS_OF])).resolve()
    if not root.is_dir():
        raise InputError(
            f"{path} is a selection from {root}, which is missing. In a results directory, rerun the workflow. To "
            "move a selection without its parent, use `save_chips` or `saraug export`."
        )
    return root, np.asarray(group[ROWS][:])  # type: ignore[index]


def _open_group(path: Path) -> zarr.Group:
    group = zarr.open_group(CheckedStore(path), mode="r", zarr_format=3, use_consolidated=False)
    if (version := group.attrs.get("format_version")) not in (1, FORMAT_VERSION):
        raise InputError(f"{path} has format version {version}; this saraug reads up to {FORMAT_VERSION}. Upgrade it.")
    return group


class _Backend(BackendEntrypoint):
    """Replaces xarray's CF decoding, whose `scale_factor` arithmetic is not bit-exact and which ignores `levels`."""

    def open_dataset(self, filename_or_obj: Any, *, drop_variables: Any = None) -> xr.Dataset:
        stored, attrs = ZarrStore(_open_group(Path(filename_or_obj)), mode="r").load()
        attrs = {key: value for key, value in attrs.items() if key not in (CHECKSUMS, "format_version")}
        columns, variables, coords = f" {attrs.pop('coordinates')} ", {}, {}
        for name in sorted(stored, key=lambda name: (columns.find(f" {name} "), name)):
            dims, data, array_attrs, _ = unpack_for_decoding(stored[name])
            if f" {name} " in columns:
                values = stored[name].values
                coords[name] = dims, values.astype(object) if values.dtype.kind in "TU" else values
            elif SCALE_FACTOR in array_attrs or LEVELS in array_attrs:
                levels = np.array(array_attrs[LEVELS], np.float32) if LEVELS in array_attrs else None
                variables[name] = dims, lazy_elemwise_func(data, partial(decode_pixels, levels=levels), np.float32)
            else:
                variables[name] = dims, data
        return xr.Dataset(variables, coords, attrs)
