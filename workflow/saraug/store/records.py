"""The store's metadata files: a checksum line followed by JSON, so that corruption is detected."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from saraug.store.atomic import atomic_write


def write_record(path: Path, values: dict[str, Any]) -> None:
    """Write `values` to `path` atomically."""
    payload = json.dumps(values).encode()
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(_compute_checksum(payload) + b"\n" + payload)


def read_record(path: Path) -> dict[str, Any]:
    """Return the values stored at `path`, or {} if the file is missing or corrupt."""
    with suppress(FileNotFoundError, NotADirectoryError):
        checksum, _, payload = path.read_bytes().partition(b"\n")
        if checksum == _compute_checksum(payload):
            return json.loads(payload)
    return {}


def _compute_checksum(payload: bytes) -> bytes:
    return hashlib.sha256(payload).hexdigest().encode()
