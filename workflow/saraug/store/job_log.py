"""A job's log, for the user, and its event file, which the run reads.

The event file is `<log>.events`, with one JSON object per line. A file also reaches the run from a cluster node.
"""

import errno
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

from saraug.errors import InputError
from saraug.events import Event, extract_event

EVENT_TYPES = {event_type.__name__: event_type for event_type in get_args(Event.__value__)}


class EventFile(logging.Handler):
    """A logging handler that appends events to the event file of `log_path`, and the reader of that file."""

    def __init__(self, log_path: str | Path) -> None:
        super().__init__()
        self._path, self._offset = Path(f"{log_path}.events"), 0

    def emit(self, record: logging.LogRecord) -> None:
        if event := extract_event(record):
            self.append_event(event)

    def append_event(self, event: Event) -> None:
        """Append `event`. A write error is ignored, because the job's result does not depend on its events."""
        with suppress(OSError), self._path.open("a") as file:
            print(json.dumps({"type": type(event).__name__, **vars(event)}), file=file)

    def read_new_events(self) -> list[Event]:
        """Return the events appended since the previous call. An incomplete last line is left for the next call."""
        events = []
        with suppress(OSError, ValueError), self._path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self._offset += len(line)
                fields = json.loads(line)
                events.append(EVENT_TYPES[fields.pop("type")](**fields))
        return events

    def clear_events(self) -> None:
        """Delete the events of an earlier attempt."""
        self._path.unlink(missing_ok=True)


def format_warning(message: str) -> str:
    """Prefix `message` with the program name, and indent its continuation lines."""
    return "saraug: " + "\n  ".join(line.removeprefix("  ") for line in message.strip().split("\n"))


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return format_warning(record.message) if record.levelno >= logging.WARNING else record.message


@contextmanager
def capture_job_log(log_path: str | Path) -> Iterator[None]:
    """Send the `saraug` logger's records to `log_path`, to its event file and, from level INFO, to stderr.

    An exception is logged as a failure, with a traceback only if it is unexpected, and the process exits with status 1.
    """
    logger, event_file = logging.getLogger("saraug"), EventFile(log_path)
    event_file.clear_events()
    file_handler = logging.FileHandler(log_path, encoding="utf-8", errors="backslashreplace")
    stderr_handler = logging.StreamHandler()
    stderr_handler.setLevel(logging.INFO)
    logger.setLevel(logging.DEBUG)
    logger.handlers = [file_handler, stderr_handler, event_file]
    for handler in logger.handlers:
        handler.setFormatter(_Formatter())
    try:
        yield
        return
    except (InputError, PermissionError) as error:
        logger.critical("%s", error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            logger.critical("the disk is full. Free space (see `saraug prune`) and run again.")
        else:
            logger.critical("%s: %s\nThe traceback is in %s.", type(error).__name__, error, log_path, exc_info=True)
    finally:
        logger.handlers = []
        file_handler.close()
    sys.exit(1)
