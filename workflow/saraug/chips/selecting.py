"""The step `select`."""

import numpy as np
import pandas as pd

from saraug.chips.filters import check_classes_exist, check_filter_matches, filter_rows
from saraug.chips.storage import Chips
from saraug.errors import InputError
from saraug.formats.vehicles import get_class_key
from saraug.settings.steps import Select


def select_chips(chips: Chips, table: pd.DataFrame, settings: Select) -> pd.DataFrame:
    """Return the rows of `table`, the metadata of `chips`, that `settings` selects."""
    check_filter_matches(settings, table, "`select`: the chip set")
    table = filter_rows(settings, table)
    if settings.without_classes:
        check_classes_exist(settings.without_classes, table.label, "`without_classes`: the chip set")
        table = table[~table.label.map(get_class_key).isin([get_class_key(name) for name in settings.without_classes])]
    for substring in settings.without_files or ():
        table = table[~table.file.str.contains(substring, case=False, regex=False)]
    if settings.domain:
        table = table[table.get("domain", pd.Series("", table.index)) == settings.domain]
    if settings.azimuths:
        table = _filter_azimuths(table, *settings.azimuths)
    if settings.per_class:
        table = _sample_per_class(table, settings)
    if settings.count:
        if len(table) < settings.count:
            raise InputError(f"`select` requires {settings.count} chips, and there are {len(table)}. Lower `count`.")
        table = table.sample(settings.count, random_state=settings.seed)
    for name, expected in (settings.expect or {}).items():
        if (actual := (table.label.map(get_class_key) == get_class_key(name)).sum()) != expected:
            raise InputError(
                f"`select` expects {expected} chips of {name}, and finds {actual}. "
                "Complete the data set, or change `expect`."
            )
    return table.sort_index()


def _filter_azimuths(table: pd.DataFrame, first_deg: float, last_deg: float) -> pd.DataFrame:
    if len(unknown_files := table.file[table.azimuth.isna()]):
        raise InputError(
            f"`azimuths` needs each chip's azimuth, and {unknown_files.iloc[0]} has none. Add it to a manifest."
        )
    width_deg = last_deg - first_deg if last_deg >= first_deg else (last_deg - first_deg) % 360
    return table[(table.azimuth - first_deg) % 360 <= width_deg]


def _sample_per_class(table: pd.DataFrame, settings: Select) -> pd.DataFrame:
    counts = settings.per_class
    if not isinstance(counts, dict):
        counts = dict.fromkeys(table.label, counts or 0)
    check_classes_exist(counts, table.label, "`per_class`: the chip set")
    selections, generator = [], np.random.default_rng(settings.seed)
    for name, count in counts.items():
        class_rows = table[table.label.map(get_class_key) == get_class_key(name)]
        if len(class_rows) < count:
            raise InputError(
                f"`select` requires {count} chips of {name}, and there are {len(class_rows)}. Lower `per_class`."
            )
        if class_rows.azimuth.isna().any():
            selections.append(class_rows.sample(count, random_state=settings.seed))
        else:
            phase = (settings.azimuth_phase + (generator.random() if settings.seed else 0)) % 1
            ranks = (np.arange(count) + phase) * len(class_rows) / count
            selections.append(class_rows.sort_values("azimuth", kind="stable").iloc[ranks.astype(int)])
    return pd.concat(selections)
