"""Atomic writes and deletions, and file locks."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import current_thread, main_thread

from filelock import BaseFileLock, FileLock, Timeout

from saraug.errors import InputError, log_warning


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_directory = _create_temporary_directory(target)
    # If the directory is deleted during the write, the writer may recreate it. The sentinel detects this.
    sentinel = temporary_directory / f"{target.name}.sentinel"
    try:
        sentinel.touch()
        yield temporary_directory / target.name
        if not sentinel.exists():
            raise InputError(f"{temporary_directory} was deleted while it was being written. Rerun the command.")
        (temporary_directory / target.name).replace(target)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def remove_atomically(path: Path) -> None:
    """Delete `path` if it exists. It is renamed first, so that no reader sees a partly deleted directory."""
    temporary_directory = _create_temporary_directory(path)
    with suppress(FileNotFoundError):
        path.rename(temporary_directory / "discarded")
    shutil.rmtree(temporary_directory)


def acquire_file_lock(path: Path, wait_message: str) -> BaseFileLock:
    """Acquire and return a file lock on `path`, logging `wait_message` if another process holds it.

    The lock applies across a cluster's nodes, and is released when its process exits.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path, thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log_warning(wait_message)
        # Snakemake's event loop would defer SIGINT until the lock is acquired.
        handler = signal.signal(signal.SIGINT, signal.SIG_DFL) if current_thread() is main_thread() else None
        lock.acquire()
        if handler is not None:
            signal.signal(signal.SIGINT, handler)
    return lock


@contextmanager
def hold_file_lock(path: Path, wait_message: str) -> Iterator[None]:
    """Hold a file lock on `path` for the duration of the block."""
    lock = acquire_file_lock(path, wait_message)
    try:
        yield
    finally:
        lock.release()


def _create_temporary_directory(path: Path) -> Path:
    """Create the directory beside `path`, because a rename is atomic only within one file system."""
    return Path(tempfile.mkdtemp(prefix=f".{path.name.lstrip('.')[:120]}.", suffix=".partial", dir=path.parent))
