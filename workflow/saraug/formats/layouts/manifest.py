"""Manifests: CSV files with a header and one row per chip."""

import csv
import io
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from saraug.errors import InputError, suggest_name, wrap_read_errors
from saraug.formats.layouts.splits import SPLITS, parse_split
from saraug.formats.spreadsheet import unescape_cell

TEXT_COLUMNS = (
    *("label", "split", "serial", "group", "source", "digest", "domain", "pair"),
    *("scene", "box", "clutter_source", "window", "scale"),
)
NUMERIC_COLUMNS = (
    *("azimuth", "depression", "azimuth_offset_deg", "gamma", "shift_range_m", "shift_cross_range_m"),
    *("extent_px", "object_px", "xmin", "ymin", "xmax", "ymax"),
    *("center_frequency_hz", "bandwidth_hz", "aperture_deg", "grazing_deg"),
    *("range_spacing_m", "cross_range_spacing_m"),
)
COLUMN_ALIASES = {"azimuth_deg": "azimuth", "depression_deg": "depression", "class": "label"}
# For each required column, the columns that replace it if it is absent, in order of priority.
FALLBACK_COLUMNS = {
    "path": (
        *("file", "filename", "file_name", "filepath", "file_path", "image_path", "img_path", "image_name"),
        *("image", "img", "image_id", "id", "name"),
    ),
    "label": ("class_name", "category", "target", "type", "labels", "class_id"),
}
MAX_BYTES = 200_000_000


def read_lines(path: Path) -> list[str]:
    """Return the lines of the UTF-8 file at `path`, after checking its size."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} exceeds the 200 MB limit for a manifest. Split it into several data sets.")
    with wrap_read_errors(path, "text", "Save it as UTF-8."):
        return io.StringIO(path.read_text("utf-8-sig")).readlines()


def parse_manifest(path: Path, lines: list[str]) -> list[dict[str, Any]] | None:
    """Return the rows in `lines`, or None if there is no header with path and label columns."""
    with wrap_read_errors(path, "a manifest", "Save it as CSV UTF-8."):
        if not (header := _find_header(path, lines)):
            return None
        header_line_number, delimiter, columns = header
        reader = csv.reader(lines[header_line_number:], delimiter=delimiter, skipinitialspace=True, strict=False)
        rows = [
            _parse_row(f"{path}, line {header_line_number + reader.line_num}", columns, cells)
            for cells in reader
            if any(cell.strip() for cell in cells) and not _is_unlabelled_query(columns, cells)
        ]
    # `Tank` and `tank` are one class, with the most frequent spelling.
    spellings = {label.casefold(): label for label, _ in Counter(row["label"] for row in rows).most_common()[::-1]}
    return [row | {"label": spellings[row["label"].casefold()]} for row in rows]


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]] | None:
    """Return the header's 1-based line number, its delimiter and its normalized column names."""
    for line_number, line in enumerate(lines[:50], 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [re.sub(r"\W+", "_", cell.strip().lower()).strip("_") for cell in cells]
            columns = [COLUMN_ALIASES.get(name, name) for name in names]
            for required, fallbacks in FALLBACK_COLUMNS.items():
                if column := next((name for name in (required, *fallbacks) if name in columns), None):
                    columns[columns.index(column)] = required
            if {"path", "label"} <= set(columns):
                if duplicates := [name for name, count in Counter(columns).items() if name and count > 1]:
                    raise InputError(f"{path} has two columns named '{duplicates[0]}'. Rename one.")
                return line_number, delimiter, columns
    return None


def _is_unlabelled_query(columns: list[str], cells: list[str]) -> bool:
    """Return whether `cells` is a row of saraug's table of chips to label that the user has left without a label."""
    return "proposed_class" in columns and not dict(zip(columns, cells, strict=False)).get("label", "").strip()


def _parse_row(location: str, columns: list[str], cells: list[str]) -> dict[str, Any]:
    if any(cell.strip() for cell in cells[len(columns) :]):
        raise InputError(f"{location} has more cells than the header. Quote cells that contain the delimiter.")
    values = {name: unescape_cell(cell.strip()) for name, cell in zip(columns, cells, strict=False) if cell.strip()}
    for name in ("path", "label"):
        if name not in values:
            raise InputError(f"{location} has no {name}. Fill it in or remove the row.")
    row: dict[str, Any] = {name: values[name] for name in TEXT_COLUMNS if name in values}
    row |= {name: values[name].replace("\\", "/") for name in ("path", "mask") if name in values}
    row |= {name: _parse_number(location, name, values[name]) for name in NUMERIC_COLUMNS if name in values}
    row |= {name: row[name].lower() for name in ("window", "scale", "domain") if name in row}
    if "split" in row:
        if not (split := parse_split(row["split"])):
            raise InputError(f"{location} has the unknown split '{row['split']}'. {suggest_name(row['split'], SPLITS)}")
        row["split"] = split
    return row


def _parse_number(location: str, column: str, cell: str) -> float:
    if cell.lower() in ("na", "n/a", "#n/a", "null", "-"):
        return math.nan
    try:
        return float(cell.removesuffix("°").replace(",", ".").replace("−", "-"))
    except ValueError:
        raise InputError(f"{location}: {column} is '{cell}'. Expected a number or an empty cell.") from None
