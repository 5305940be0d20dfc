"""Filtering of chips by class, serial and depression."""

from saraug.formats.vehicles import get_class_key
from saraug.settings.data import Filter

# A chip's label, serial and depression in degrees.
FilterKey = tuple[str, str, float]


def matches_filter(chip_filter: Filter, label: str, serial: str, depression: float) -> bool:
    """Return whether a chip matches `chip_filter`. A serial written as `class/serial` restricts only that class."""
    allowed_serials = [
        allowed_serial.lower()
        for class_name, _, allowed_serial in (entry.rpartition("/") for entry in chip_filter.serials or ())
        if not class_name or get_class_key(class_name) == get_class_key(label)
    ]
    return (
        (chip_filter.classes is None or get_class_key(label) in map(get_class_key, chip_filter.classes))
        and (not allowed_serials or serial.lower() in allowed_serials)
        and (chip_filter.depressions is None or depression in chip_filter.depressions)
    )


def is_filter_active(chip_filter: Filter) -> bool:
    """Return whether `chip_filter` has any condition."""
    return bool(chip_filter.classes or chip_filter.serials or chip_filter.depressions)
