"""The error for ambiguous input."""

from typing import Any

from saraug.errors import InputError


class AmbiguousInputError(InputError):
    """The input has several interpretations, and a reader setting must select one.

    Keyword arguments other than None are the most likely settings. Only `saraug inspect` and `saraug example` try them.
    """

    def __init__(self, message: str, **settings: Any) -> None:
        super().__init__(message)
        self.suggested_settings = {name: value for name, value in settings.items() if value is not None}
