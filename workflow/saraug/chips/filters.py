"""Selection by class, serial and depression."""

from collections.abc import Iterable

import pandas as pd

from saraug.errors import InputError, format_list
from saraug.formats.selection import matches_filter
from saraug.formats.vehicles import get_class_key
from saraug.settings.data import Filter


def filter_rows(settings: Filter, table: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the chip `table` that pass the filter `settings`."""
    rows = zip(table.label, table.serial, table.depression, strict=True)
    return table[[matches_filter(settings, *row) for row in rows]]


def check_classes_exist(names: Iterable[str], labels: Iterable[str], context: str) -> None:
    """Raise `InputError`, starting with `context`, if one of the class `names` is not among `labels`."""
    available = sorted(set(labels))
    if unknown := [name for name in names if get_class_key(name) not in map(get_class_key, available)]:
        raise InputError(f"{context} has no class {format_list(unknown)}. Choose from: {format_list(available, 30)}.")


def check_filter_matches(settings: Filter, table: pd.DataFrame, context: str) -> None:
    """Raise `InputError` if `settings` matches no row of `table`, or no row of a requested class."""
    check_classes_exist(settings.classes or (), table.label, context)
    matched = filter_rows(settings, table.drop_duplicates(["label", "serial", "depression"]))
    unmatched = [
        name for name in settings.classes or () if get_class_key(name) not in set(matched.label.map(get_class_key))
    ]
    if unmatched or matched.empty:
        raise InputError(
            f"{context} has no chip{' of ' + format_list(unmatched) if unmatched else ''} with serials "
            f"{settings.serials or 'any'} and depressions {settings.depressions or 'any'}. "
            f"It has serials [{format_list(sorted(set(table.serial)), 20)}] and depressions "
            f"[{format_list(sorted(set(table.depression.dropna())), 20)}]. Change the selection."
        )
