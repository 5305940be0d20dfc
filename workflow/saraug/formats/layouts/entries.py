"""The result type of every layout."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from saraug.formats.layouts.boxes import Box
from saraug.formats.selection import FilterKey
from saraug.settings.data import Reader

# One file: its `path` relative to the root, and the metadata from the layout, such as `label` and `split`.
Entry = dict[str, Any]


@dataclass
class Listing:
    root: Path
    entries: list[Entry]
    # A description of the layout, for `saraug inspect`.
    layout: str = "files"
    # The list, class name and box files that the listing depends on.
    metadata_files: list[str] = field(default_factory=list)
    # A lazy box loader per scene to crop chips from.
    box_loaders: dict[str, Callable[[], list[Box]]] = field(default_factory=dict)
    # True if `entries` has both rendered images and complex chips.
    has_mixed_formats: bool = False
    # The keys of the entries that the filter dropped.
    excluded_keys: set[FilterKey] = field(default_factory=set)
    # Warnings for the user.
    notes: list[str] = field(default_factory=list)

    def get_input_files(self) -> list[str]:
        """Return the relative path of every file that the chips depend on."""
        paths = [entry[key] for entry in self.entries for key in ("path", "mask", "labels_file") if key in entry]
        return [*paths, *self.metadata_files]


def drop_excluded(paths: list[str], settings: Reader) -> list[str]:
    """Return the `paths` that contain no substring in `settings.without_files`, ignoring case."""
    substrings = [text.lower() for text in settings.without_files or ()]
    return [path for path in paths if not any(text in path.lower() for text in substrings)] if substrings else paths
