"""A single pass over a data set that collects the statistics for `saraug inspect`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips.decoding import Decoder
from saraug.chips.duplicates import count_descriptor_matches
from saraug.chips.intensity import to_magnitude
from saraug.chips.model import get_chip_table, join_tables
from saraug.chips.objects import measure_span_px
from saraug.chips.reading import ChipReader
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.sizing import trim_padding
from saraug.errors import InputError
from saraug.formats.ambiguity import AmbiguousInputError
from saraug.formats.listing import Listing, list_chips
from saraug.settings.data import Reader

# Above these limits, files are subsampled at a fixed stride.
MAX_FILES, MAX_PIXELS = 5000, 1.5e8
EXAMPLES_PER_CLASS, SPANS_PER_CLASS = 10, 40


@dataclass
class Survey:
    listing: Listing
    settings: dict[str, Any]
    # Maps each inferred setting to the error message that prompted it.
    inferred_settings: dict[str, str] = field(default_factory=dict)
    # One row per chip of the data set if paths or headers provide the metadata, otherwise one per decoded chip.
    all_chips: pd.DataFrame = field(default_factory=pd.DataFrame)
    # One row per decoded chip, with its `background_level`, its `peak` and, for a sample, its `span_px`.
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    duplicates: pd.DataFrame = field(default_factory=pd.DataFrame)
    examples: dict[str, list[np.ndarray]] = field(default_factory=dict)
    read_errors: list[str] = field(default_factory=list)
    sampled_file_count: int = 0
    shape: tuple[int, int] = (0, 0)
    scale: str = ""
    is_complex: bool = False


def survey_dataset(path: Path, settings: dict[str, Any], max_files: int = MAX_FILES) -> Survey:
    """Survey `path`, retrying with the suggested value whenever reading fails on an ambiguous setting."""
    inferred_settings: dict[str, str] = {}
    while True:
        try:
            return replace(_run_survey(path, settings, max_files), inferred_settings=inferred_settings)
        except AmbiguousInputError as error:
            if not error.suggested_settings or settings.keys() & error.suggested_settings:
                raise
            settings = settings | error.suggested_settings
            inferred_settings |= dict.fromkeys(error.suggested_settings, str(error))


def _run_survey(path: Path, settings: dict[str, Any], max_files: int) -> Survey:
    reader = Reader.validate_config(settings)
    listing = list_chips(path, reader)
    result, errors = Survey(listing, settings), []

    def record_error(file: str, error: InputError) -> None:
        if isinstance(error, AmbiguousInputError):
            raise error
        errors.append(error)

    chip_reader = ChipReader(listing, reader, on_error=record_error)
    stride = math.ceil(len(listing.entries) / min(max_files, MAX_PIXELS / math.prod(chip_reader.shape)))
    chip_reader.listing = replace(listing, entries=listing.entries[::stride], notes=[])
    tables: list[pd.DataFrame] = []
    result.duplicates = count_descriptor_matches(_measure_blocks(chip_reader.iter_blocks(), result, tables))
    if not tables:
        raise errors[0] if errors else InputError(f"{path} yields no chips. Check its boxes and settings.")
    result.table = result.all_chips = join_tables(tables)
    result.shape, result.sampled_file_count = chip_reader.shape, len(chip_reader.listing.entries)
    result.read_errors = [*map(str, errors)]
    has_multi_chip_files = result.table.file.duplicated().any() or result.table.file.str.endswith("]").any()
    if stride > 1 and not listing.box_loaders and not has_multi_chip_files:
        metadata = map(Decoder(listing, reader).read_metadata, listing.entries)
        result.all_chips = pd.DataFrame(metadata).fillna({"split": ""})
    return result


def _measure_blocks(blocks: Iterator[xr.Dataset], result: Survey, tables: list[pd.DataFrame]) -> Iterator[xr.Dataset]:
    """Yield `blocks` unchanged, recording their statistics in `tables` and example images in `result`."""
    class_counts: dict[str, int] = {}
    for block in blocks:
        result.scale, result.is_complex = block.attrs["scale"], np.iscomplexobj(block.image.values)
        table, magnitudes = get_chip_table(block), to_magnitude(block.image.values, result.scale)
        spans = np.full(len(table), np.nan)
        # Adjacent files are often similar, so sample them in shuffled order.
        for row in np.random.default_rng(0).permutation(len(table)):
            label = table.label[row]
            class_counts[label] = class_counts.get(label, 0) + 1
            if class_counts[label] <= SPANS_PER_CLASS:
                spans[row] = measure_span_px(magnitudes[row])
            if class_counts[label] <= EXAMPLES_PER_CLASS:
                result.examples.setdefault(label, []).append(ensure_grey_levels(block.isel(chip=[row])).image.values[0])
        background_levels = [np.median(trim_padding(image)[::3, ::3]) for image in magnitudes]
        tables.append(table.assign(span_px=spans, background_level=background_levels, peak=magnitudes.max((1, 2))))
        yield block
