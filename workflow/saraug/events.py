"""Typed events that a job reports to the run, derived from the records of the `saraug` logger."""

import logging
from dataclasses import dataclass


@dataclass(frozen=True)
class ProgressEvent:
    """A job has finished `completed` of its `total` units of work, such as epochs or files."""

    completed: int
    total: int


@dataclass(frozen=True)
class WarningEvent:
    """A job logged `message` at level WARNING or ERROR, and continues."""

    message: str


@dataclass(frozen=True)
class FailureEvent:
    """A job logged `message` at level CRITICAL, and exits."""

    message: str


type Event = ProgressEvent | WarningEvent | FailureEvent


def emit_progress(completed: int, total: int, message: str, level: int = logging.DEBUG) -> None:
    """Log `message` at `level`, with a `ProgressEvent` in the record's `event` attribute."""
    logging.getLogger("saraug").log(level, "%s", message, extra={"event": ProgressEvent(completed, total)})


def extract_event(record: logging.LogRecord) -> Event | None:
    """Return the event that `record` represents, or None if it is only informational."""
    if record.levelno >= logging.WARNING:
        return (FailureEvent if record.levelno >= logging.CRITICAL else WarningEvent)(record.getMessage())
    return getattr(record, "event", None)
