"""Reads new files with the reader settings of a model's training files."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import xarray as xr

from saraug.chips.reading import ChipReader, ErrorHandler
from saraug.errors import InputError
from saraug.formats.layouts.scenes import list_scenes
from saraug.formats.listing import Listing, get_file_format, list_chips, list_files
from saraug.learning.metadata import Preprocessing
from saraug.settings.data import Reader

# For a chip that is cut to its object's box, and so may be smaller than the crop.
MIN_OBJECT_PX = 8


def read_files(
    paths: Sequence[Path],
    preprocessing: Preprocessing,
    scale: str | None = None,
    on_error: ErrorHandler | None = None,
    digests: bool = True,
) -> Iterator[xr.Dataset]:
    """Yield blocks of chips, whose `file` is the full path. `scale` is the rendering of grey files.

    With `on_error`, a file that is unreadable, too small or a whole scene is passed to it and skipped.
    """
    reader = Reader.validate_config(preprocessing.reader | ({"scale": scale} if scale else {}))
    is_resized = preprocessing.window_px and reader.shrink
    min_extent_px = MIN_OBJECT_PX if is_resized else min(preprocessing.crop_px, *preprocessing.read_shape)
    for listing in _list_paths([path.expanduser() for path in paths], reader):
        lacks_boxes = _needs_boxes(reader) and not listing.box_loaders
        settings = _get_reader_without_boxes(listing, reader, preprocessing) if lacks_boxes else reader
        for block in ChipReader(
            listing, settings, shape=preprocessing.read_shape, labelled=False, on_error=on_error, digests=digests
        ).iter_blocks():
            files = [str(listing.root / file) for file in block.file.values]
            is_small = block.extent_px.values < min_extent_px
            for row in np.flatnonzero(is_small):
                error = InputError(
                    f"{files[row]} is {block.extent_px.values[row]:.0f} pixels across, smaller than the "
                    f"{min_extent_px} that the model needs. Cut it larger."
                )
                if not on_error:
                    raise error
                on_error(files[row], error)
            if "box" in block.coords and listing.box_loaders:
                files = [f"{file}[{box}]" for file, box in zip(files, block.box.values, strict=True)]
            if not is_small.all():
                block = block.assign_coords(file=("chip", files))
                yield block.isel(chip=~is_small) if is_small.any() else block


def _list_paths(paths: list[Path], reader: Reader) -> list[Listing]:
    """Consecutive files of one format form one listing."""
    listings = []
    for file_format, group in groupby(paths, lambda path: not path.is_dir() and get_file_format(path.name)):
        if not file_format:
            listings += [list_chips(path, reader, labelled=False) for path in group]
            continue
        for are_scenes, subgroup in groupby(group, lambda path: _has_boxes(path, reader)):
            files = list(subgroup)
            listings += [_list_scene(path, reader) for path in files] if are_scenes else [list_files(files, reader)]
    return listings


def _needs_boxes(reader: Reader) -> bool:
    return reader.boxes in ("each", "largest")


def _has_boxes(path: Path, reader: Reader) -> bool:
    return _needs_boxes(reader) or (reader.boxes == "auto" and bool(_find_box_files(path)))


def _find_box_files(path: Path) -> list[str]:
    return [path.with_suffix(suffix).name for suffix in (".xml", ".txt") if path.with_suffix(suffix).is_file()]


def _list_scene(path: Path, reader: Reader) -> Listing:
    return list_scenes(path.parent, [path.name], _find_box_files(path), reader) or list_files([path], reader)


def _get_reader_without_boxes(listing: Listing, reader: Reader, preprocessing: Preprocessing) -> Reader:
    """Return a reader for images that are already chips. A larger image raises: its vehicle could be anywhere."""
    boxless_reader = reader.model_copy(update={"boxes": "ignore"})
    rows, columns = ChipReader(listing, boxless_reader, labelled=False).shape
    max_rows, max_columns = preprocessing.read_shape
    if rows > max_rows or columns > max_columns:
        raise InputError(
            f"The model's chips were cut around boxes, and {listing.root / listing.entries[0]['path']} has no box "
            f"file. Add one, or cut the image to {max_rows}×{max_columns} around the target."
        )
    return boxless_reader
