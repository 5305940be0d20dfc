"""Unique, portable file names derived from user-provided text."""

import unicodedata
from collections.abc import Hashable, Iterable
from itertools import count


class FileNameAllocator:
    """Maps text to file names that are unique even on a case-insensitive file system.

    Every character other than a Unicode letter, mark or digit, or one in `keep`, becomes an underscore.
    """

    def __init__(self, allowed_characters: str = "", max_bytes: int = 120, reserved: Iterable[str] = ()) -> None:
        self._allowed_characters, self._max_bytes = allowed_characters, max_bytes
        self._assigned_names: dict[Hashable, str] = {}
        self._used_names = set(reserved)

    def __call__(self, text: str, key: Hashable = None) -> str:
        """Return the name for (`text`, `key`). Equal `text` with a different `key` gets a numbered name."""
        if (text, key) not in self._assigned_names:
            sanitized = "".join(
                char if unicodedata.category(char)[0] in "LMN" or char in self._allowed_characters else "_"
                for char in unicodedata.normalize("NFC", text)
            )
            stem = sanitized.encode()[: self._max_bytes].decode(errors="ignore") or "_"
            candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
            name = next(candidate for candidate in candidates if candidate.casefold() not in self._used_names)
            self._assigned_names[text, key] = name
            self._used_names.add(name.casefold())
        return self._assigned_names[text, key]
