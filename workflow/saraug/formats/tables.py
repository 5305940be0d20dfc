"""CSV input and output of data frames, with formula escaping."""

from pathlib import Path

import pandas as pd

from saraug.formats.spreadsheet import unescape_cell, write_rows

TEXT_COLUMNS = ("source", "file", "label", "serial", "predicted", "set")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Write `table` to `path` as UTF-8 CSV, with escaped cells and no index."""
    with path.open("w", encoding="utf-8", newline="") as file:
        write_rows(file, [list(table.columns), *table.itertuples(index=False)])


def read_scores(path: Path) -> pd.DataFrame:
    """Read a scores table. `TEXT_COLUMNS` stay strings, which preserves the class `NA` and the serial `010`."""
    scores = pd.read_csv(path, dtype=dict.fromkeys(TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])
    text_columns = {name: scores[name].fillna("").map(unescape_cell) for name in TEXT_COLUMNS if name in scores}
    return scores.assign(**text_columns)
