"""Fingerprints of raw files, by name and content."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from saraug.errors import InputError
from saraug.store.records import read_record, write_record


def fingerprint_files(root: str, names: list[str], cache_dir: Path) -> str:
    """Hash the files `names` under `root`. A cached digest is reused if size, mtime and ctime are unchanged."""
    key = hashlib.sha256(repr((str(Path(root).absolute()), names)).encode()).hexdigest()[:16]
    cache_file = cache_dir / key
    cached, entries = read_record(cache_file), {}
    for name in names:
        path = os.path.join(root, name)  # noqa: PTH118 (pathlib would triple the cost)
        try:
            stat = os.stat(path)  # noqa: PTH116
            metadata = [stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
            entries[name] = (
                cached[name] if cached.get(name, [])[:3] == metadata else [*metadata, compute_file_digest(path)]
            )
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Restore the file or correct its path.") from None
    # Planning must not create the store directory.
    if entries != cached and cache_dir.parent.is_dir():
        with suppress(PermissionError):
            write_record(cache_file, entries)
    return hashlib.sha256(repr([(name, entry[3]) for name, entry in entries.items()]).encode()).hexdigest()


def compute_file_digest(path: str | Path) -> str:
    """Return the first 32 hexadecimal digits of the file's SHA-256."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
