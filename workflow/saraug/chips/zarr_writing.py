"""Writes a Zarr chip set block by block."""

import math
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, ZstdCodec

from saraug.chips.checked_store import CHECKSUMS
from saraug.chips.model import BLOCK_CHIPS, get_chip_table, join_tables
from saraug.chips.palette import MAX_LEVEL_COUNT, Palette, decode_pixels
from saraug.chips.zarr_reading import FORMAT_VERSION, LEVELS, ROWS, ROWS_OF, SCALE_FACTOR, ZARR_CONFIG
from saraug.errors import InputError
from saraug.store.checksums import compute_checksums

# Zarr copies each chunk while decoding it, which is faster if the chunk fits in the CPU cache.
MAX_CHUNK_BYTES = 2**21
# Float speckle is incompressible. From this many chunks, the last one's padding is not worth a codec either.
MIN_UNCOMPRESSED_CHUNKS = 8


def write_pixels(blocks: Iterable[xr.Dataset], path: Path) -> None:
    """Stream the arrays and metadata of `blocks` into a new Zarr group at `path`."""
    group = zarr.create_group(path)
    writers: dict[str, _VariableWriter] = {}
    tables: list[pd.DataFrame] = []
    attrs: dict[str, Any] = {}
    for block in blocks:
        if not tables:
            attrs = dict(block.attrs)
            writers = {
                str(name): _VariableWriter(path / str(name), variable) for name, variable in block.data_vars.items()
            }
        _check_compatible(writers, attrs["scale"], block)
        for name, writer in writers.items():
            writer.append(block[name].values)
        tables.append(get_chip_table(block))
    if not tables:
        raise InputError("The chip set is empty. Widen the selection.")
    for writer in writers.values():
        writer.write_palette()
    table = join_tables(tables)
    for name, column in table.items():
        is_numeric = column.dtype.kind in "fiub"
        values = column.to_numpy() if is_numeric else column.to_numpy(object).astype(np.dtypes.StringDType())
        group.create_array(str(name), data=values, chunks=(len(values),), dimension_names=["chip"])
    _write_attributes(group, path, attrs | {"coordinates": " ".join(table.columns)})


def write_rows(rows: np.ndarray, parent: Path, path: Path, final_path: Path) -> None:
    """Store `rows` as indices into the chip set at `parent`, whose path is recorded relative to `final_path`."""
    group = zarr.create_group(path)
    group.create_array(ROWS, data=rows, chunks=(len(rows),), dimension_names=["chip"])
    _write_attributes(group, path, {ROWS_OF: Path(os.path.relpath(parent, final_path)).as_posix()})


def _write_attributes(group: zarr.Group, path: Path, attrs: dict[str, Any]) -> None:
    file_checksums = {name: checksum for name, checksum in compute_checksums(path).items() if name != "zarr.json"}
    group.attrs.update(attrs | {"format_version": FORMAT_VERSION, CHECKSUMS: file_checksums})


class _VariableWriter:
    """Appends to one variable. Float32 pixels are palette-encoded as uint8 while that is lossless."""

    def __init__(self, path: Path, first: xr.DataArray) -> None:
        self.path, self.dims = path, [str(dim) for dim in first.dims]
        self.shape, self.dtype, self.first_block_size = first.shape[1:], first.dtype, len(first)
        self.palette = Palette(first.values[:1]) if first.dtype == np.float32 and first.ndim > 1 else None
        self.array = self._create_array()

    def append(self, values: np.ndarray) -> None:
        codes = self.palette.encode_images(values) if self.palette else None
        if self.palette and codes is None:
            self._convert_to_float(self.palette.levels)
        self.array.append(values if codes is None else codes)

    def write_palette(self) -> None:
        if self.palette and self.palette.is_linear:
            # The CF attribute name lets plain xarray decode the grey levels too.
            self.array.attrs[SCALE_FACTOR] = 1 / (MAX_LEVEL_COUNT - 1)
        elif self.palette:
            self.array.attrs[LEVELS] = self.palette.levels.tolist()

    def _create_array(self) -> zarr.Array:
        dtype = np.dtype(np.uint8) if self.palette else self.dtype
        chunk_chips = min(BLOCK_CHIPS, max(1, MAX_CHUNK_BYTES // (math.prod(self.shape) * dtype.itemsize)))
        codec = BloscCodec(cname="lz4", shuffle="noshuffle") if self.dtype.kind in "fc" else ZstdCodec()
        is_uncompressed = dtype.kind in "fc" and self.first_block_size >= MIN_UNCOMPRESSED_CHUNKS * chunk_chips
        with zarr.config.set(ZARR_CONFIG):
            return zarr.create_array(
                self.path,
                shape=(0, *self.shape),
                chunks=(chunk_chips, *self.shape),
                dtype=dtype,
                dimension_names=self.dims,
                compressors=None if is_uncompressed else codec,
                config={"write_empty_chunks": True},
            )

    def _convert_to_float(self, levels: np.ndarray) -> None:
        """Rewrite the uint8 codes stored so far as float32 pixels."""
        codes_path = self.path.rename(self.path.with_name(f"{self.path.name}.codes"))
        codes, self.palette = zarr.open_array(codes_path, mode="r"), None
        self.array = self._create_array()
        for start in range(0, codes.shape[0], codes.chunks[0]):
            self.array.append(decode_pixels(np.asarray(codes[start : start + codes.chunks[0]]), levels))
        shutil.rmtree(codes_path)


def _check_compatible(writers: dict[str, _VariableWriter], scale: str, block: xr.Dataset) -> None:
    expected = {name: (writer.shape, str(writer.dtype)) for name, writer in writers.items()}
    actual = {name: (variable.shape[1:], str(variable.dtype)) for name, variable in block.data_vars.items()}
    if actual != expected:
        raise InputError(
            f"{block.source.values[0]} has the variables {actual}, but earlier chips have {expected}. "
            "Use one `size_px` and one `render` mode for all chip sets, and set `masks` for all or none."
        )
    if block.attrs["scale"] != scale:
        raise InputError(
            f"{block.source.values[0]} has scale {block.attrs['scale']}, but earlier chips have scale {scale}. "
            "Apply the same `render` mode before joining them."
        )
