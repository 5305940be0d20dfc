"""Identifiers of the data that chips derive from, for the train/test leakage check."""

import pandas as pd

from saraug.chips.scenes import get_scene_names


def get_sample_ids(table: pd.DataFrame, is_clutter: bool = False, is_trained_on: bool = False) -> dict[str, str]:
    """Map the ID of each measurement, image and clutter scene in `table` to its file. Model files store these IDs.

    Args:
        table: One row per chip.
        is_clutter: The chips are themselves clutter tiles.
        is_trained_on: The chips are training inputs, so their histogram-matching references are included.
    """
    columns = [("measurement", table.source), ("image", table.digest)]
    if "pair" in table:
        # SAMPLE's PNGs do not name their MSTAR chip, but they share a name with their .mat.
        columns.append(("SAMPLE chip", (table.domain + " " + table.pair).where(table.pair != "", "")))
    if is_clutter or "clutter_source" in table:
        columns.append(("clutter scene", get_scene_names(table) if is_clutter else table.clutter_source))
    if is_trained_on and "tone_source" in table:
        # A test chip may be histogram-matched to training chips, but not the reverse.
        columns += [("measurement", table.tone_source), ("image", table.tone_digest)]
    return {
        f"{kind} {value}": file
        for kind, values in columns
        for value, file in zip(values, table.file, strict=True)
        if value
    }
