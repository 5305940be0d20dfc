"""The source scene of a clutter chip, and its category among the paper's six."""

import re

import pandas as pd

CATEGORY_PATTERN = r"(?i)(?:^|/)(c[1-6])(?:[_ -][^/]*)?/"


def get_scene_names(table: pd.DataFrame) -> pd.Series:
    """Return the `scene` column, falling back to an MSTAR scene ID in the path, the directory, then the file name."""
    from_path = table.file.map(_infer_scene_name)
    return table.scene.where(table.scene != "", from_path) if "scene" in table else from_path


def get_clutter_categories(table: pd.DataFrame) -> pd.Series:
    """Return the paper's clutter category (c1 to c6) from each `file` in `table`, or NaN."""
    return table.file.str.extract(CATEGORY_PATTERN, expand=False).str.lower()


def _infer_scene_name(file: str) -> str:
    if mstar_scene := re.search(r"(?i)hb\d{5}", file):
        return mstar_scene[0].lower()
    return re.sub(CATEGORY_PATTERN, "/", file).rpartition("/")[0].strip("/") or file
