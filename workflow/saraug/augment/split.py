"""The step `split`: the data set's predefined split if it has one, and otherwise a seeded random split."""

import logging

import pandas as pd

from saraug.chips.splitting import (
    MSTAR_SOURCE_PATTERN,
    draw_holdout,
    filter_pairs,
    find_label_conflicts,
    find_near_duplicates,
)
from saraug.chips.storage import Chips
from saraug.errors import InputError, format_list
from saraug.settings.steps import Split


def select_split(chips: Chips, table: pd.DataFrame, settings: Split) -> pd.DataFrame:
    """Return the rows of `table`, which describes `chips`, in `settings.part`, without those with label conflicts."""
    duplicates = find_near_duplicates(table, chips)
    if (is_excluded := find_label_conflicts(table, duplicates)).any():
        logging.getLogger(__name__).warning(
            "`split` leaves out %d of %d chips, since their near-duplicates have different labels: %s.",
            *(is_excluded.sum(), len(table), format_list(table.file[is_excluded], 3)),
        )
    if emptied := sorted(set(table.label) - set(table.label[~is_excluded])):
        raise InputError(
            f"Every chip of the class {format_list(emptied)} has a duplicate in another class. Fix the labels."
        )
    if (parts := None if settings.redraw else _get_predefined_split(table)) is None:
        rows, duplicates = table[~is_excluded], filter_pairs(duplicates, ~is_excluded)
        is_test = draw_holdout(rows, settings.test_fraction, settings.seed, settings.azimuth_block_deg, duplicates)
        parts = is_test.map({True: "test", False: "train"}).reindex(table.index)
    available_parts = set(parts[~is_excluded])
    part = "val" if settings.part == "test" and "test" not in available_parts else settings.part
    if part not in available_parts:
        raise InputError(
            f"`split` has `part: {settings.part}`, and there are only {format_list(sorted(available_parts))} chips. "
            "Change `part`, or set `redraw: true` on both parts."
        )
    return table[(parts == part) & ~is_excluded]


def _get_predefined_split(table: pd.DataFrame) -> pd.Series | None:
    if "split" not in table or (is_unassigned := table.split == "").all():
        return None
    if not is_unassigned.any():
        return table.split
    # Only one of MSTAR's CDs defines a split.
    if table.source[is_unassigned].str.contains(MSTAR_SOURCE_PATTERN).all():
        return None
    raise InputError(
        f"{format_list(table.file[is_unassigned])}: no split is given, and other chips have one. Assign a split to all "
        "chips or to none, or set `redraw: true`."
    )
