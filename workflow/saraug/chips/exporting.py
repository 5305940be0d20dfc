"""Exports a chip set as one file per chip, with a manifest that round-trips."""

import logging
from collections.abc import Iterable
from pathlib import Path

import imagecodecs
import numpy as np
import xarray as xr

from saraug.chips.model import get_chip_table, join_tables
from saraug.chips.rendering import ensure_grey_levels
from saraug.errors import InputError
from saraug.formats.file_names import FileNameAllocator
from saraug.formats.files import get_directories
from saraug.formats.tables import write_table
from saraug.overwrite import check_output_directory
from saraug.store.atomic import atomic_write


def export_blocks(blocks: Iterable[xr.Dataset], output_directory: Path, file_format: str) -> int:
    """Write a `file_format` file per chip of `blocks`, and a manifest, to `output_directory`. Return the chip count."""
    if file_format not in WRITERS:
        raise InputError(f"'{file_format}' is not an export format. Choose from: {', '.join(WRITERS)}.")
    check_output_directory(output_directory)
    tables, chip_count, directory_names = [], 0, FileNameAllocator(reserved=["masks"])
    with atomic_write(output_directory.resolve()) as temporary_directory:
        for block in blocks:
            if file_format == "png" and block.attrs["scale"] == "linear":
                if not chip_count:
                    logging.warning("PNG stores grey levels, so chips are rendered as QPM. mat and npz are lossless.")
                block = ensure_grey_levels(block)
            table = get_chip_table(block).drop(columns="file").assign(scale=block.attrs["scale"])
            stems = [f"{directory_names(label)}/{chip_count + index:06d}" for index, label in enumerate(table.label)]
            table.insert(0, "path", [f"{stem}.{file_format}" for stem in stems])
            _write_files(temporary_directory, table.path, block.image.values, file_format)
            if "mask" in block:
                table["mask"] = [f"masks/{stem}.png" for stem in stems]
                _write_files(temporary_directory, table["mask"], block["mask"].values, "png")
            tables.append(table)
            chip_count += len(table)
        write_table(join_tables(tables), temporary_directory / "manifest.csv")
    return chip_count


def _write_files(directory: Path, names: Iterable[str], arrays: np.ndarray, file_format: str) -> None:
    for parent in get_directories(names):
        (directory / parent).mkdir(parents=True, exist_ok=True)
    for name, array in zip(names, arrays, strict=True):
        WRITERS[file_format](directory / name, array)


def _write_png(path: Path, image: np.ndarray) -> None:
    """Write 8-bit if that is lossless, otherwise 16-bit."""
    if image.dtype != np.uint8:
        uint16_image = np.rint(image.clip(0, 1) * 65535).astype(np.uint16)
        uint8_image = (uint16_image >> 8).astype(np.uint8)
        image = uint8_image if (uint8_image * np.uint16(257) == uint16_image).all() else uint16_image
    # Speckle barely compresses, and Pillow would still try every PNG filter on every row.
    path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image), level=0, filter=imagecodecs.PNG.FILTER.NONE))


def _write_mat(path: Path, image: np.ndarray) -> None:
    from scipy.io import savemat  # slow to import

    savemat(path, {"image": image})


WRITERS = {
    "png": _write_png,
    "mat": _write_mat,
    "npz": lambda path, image: np.savez(path, image=image),
}
