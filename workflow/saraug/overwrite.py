"""Checks that prevent an output from overwriting unrelated data."""

from collections.abc import Callable
from pathlib import Path

from saraug.errors import InputError


def check_overwrite(path: Path, kind: str, is_same_kind: Callable[[Path], bool]) -> None:
    """Raise `InputError` unless `path` is absent, is empty, or is a file for which `is_same_kind` is true.

    `kind` names the output in the message, such as "a saraug model".
    """
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_same_kind(path))):
        raise InputError(f"{path} exists and is not {kind}. Give a new file name.")


def check_output_directory(path: Path) -> None:
    """Raise `InputError` unless `path` is absent or is an empty directory."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty. Give a new or empty output directory.")
