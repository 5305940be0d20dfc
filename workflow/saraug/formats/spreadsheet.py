"""CSV output that escapes the cells a spreadsheet would evaluate as formulas."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

# A leading apostrophe is escaped too, so that `unescape_cell` inverts `escape_cell`.
ESCAPED_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def escape_cell(cell: Any) -> Any:
    """Prefix formula-like text with an apostrophe, and replace NaN with an empty string."""
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip(" ").startswith(ESCAPED_PREFIXES) else cell
    return "" if cell != cell else cell


def unescape_cell(cell: str) -> str:
    """Remove from `cell` the apostrophe that `escape_cell` added."""
    return cell[1:] if cell.startswith("'") and cell[1:].lstrip(" ").startswith(ESCAPED_PREFIXES) else cell


def write_rows(file: TextIO, rows: Iterable[Sequence[Any]]) -> None:
    """Write `rows` to `file` as CSV, with cells escaped against spreadsheet formulas."""
    csv.writer(file, lineterminator="\n").writerows(map(escape_cell, row) for row in rows)
