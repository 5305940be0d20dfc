"""The user-facing exception, and helpers that build error and warning messages."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Invalid input. The message names the file or key, and the fix."""


@contextmanager
def wrap_read_errors(path: object, kind: str, fix: str = "Replace the file or remove it.") -> Iterator[None]:
    """Convert a third-party parser's exception to an `InputError` that names `path`, the expected `kind` and `fix`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{path} cannot be read as {kind} ({error}). {fix}") from error


@contextmanager
def exit_on_input_error() -> Iterator[None]:
    """Print an `InputError` or `OSError` and exit with status 1. Snakemake would print a traceback for it."""
    try:
        yield
    except (InputError, OSError) as error:
        print(f"\nsaraug: {error}\n", file=sys.stderr)
        sys.exit(1)


def log_warning(message: str) -> None:
    """Log `message` as a warning if the `saraug` logger has handlers, as in a job; otherwise print it to stderr."""
    if (logger := logging.getLogger("saraug")).handlers:
        logger.warning("%s", message)
    else:
        print(f"saraug: {message}", file=sys.stderr, flush=True)


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name` in `valid_names`, or lists them if none is close."""
    choices = sorted(valid_names)
    matches = get_close_matches(name.lower(), choices, n=1)
    return f"Did you mean '{matches[0]}'?" if matches else f"Choose from: {', '.join(choices) or '(none defined)'}."


def format_list(items: Iterable[object], max_items: int = 5) -> str:
    """Join `items` with commas; after `max_items`, append "and N more"."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:max_items]) + (f" and {len(texts) - max_items} more" if len(texts) > max_items else "")
