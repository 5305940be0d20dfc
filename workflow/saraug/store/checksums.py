"""A directory's checksum manifest, which detects missing and corrupt files."""

import os
from contextlib import suppress
from pathlib import Path

from google_crc32c import extend

from saraug.errors import InputError
from saraug.store.records import read_record, write_record

MANIFEST_FILE_NAME = "checksums"
# Each file's size and CRC-32C, keyed by its path relative to the directory.
Checksums = dict[str, list[int]]


def compute_checksums(directory: Path) -> Checksums:
    """Compute the size and CRC-32C of every file under `directory`."""
    paths = sorted(path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): _compute_checksum(path) for path in paths}


def write_manifest(directory: Path, referenced_inputs: dict[str, Path] | None = None) -> None:
    """Write the manifest of `directory` and `referenced_inputs`, whose keys are relative to its final path."""
    manifest = compute_checksums(directory)
    for prefix, input_directory in (referenced_inputs or {}).items():
        manifest |= {f"{prefix}/{name}": checksum for name, checksum in compute_checksums(input_directory).items()}
    write_record(directory / MANIFEST_FILE_NAME, manifest)


def is_complete(directory: Path) -> bool:
    """Check file sizes against the manifest, and CRC-32C for files modified after the manifest was written."""
    return _find_corrupt_file(directory, verify_all=False) is None


def verify_checksums(directory: Path) -> None:
    """Verify the CRC-32C of every file in the manifest. Raises `InputError` for a missing or corrupt file."""
    if corrupt_path := _find_corrupt_file(directory, verify_all=True):
        with suppress(OSError):
            os.utime(corrupt_path)  # so that the mtime-based check detects it too
        raise InputError(f"{corrupt_path} is corrupt or missing. Run the same command again to rebuild it.")


def _find_corrupt_file(directory: Path, verify_all: bool) -> str | None:
    path = manifest_path = f"{directory}/{MANIFEST_FILE_NAME}"
    try:
        manifest_time_ns = _get_change_time_ns(os.stat(manifest_path))  # noqa: PTH116 (pathlib would triple the cost)
        if not (manifest := read_record(Path(manifest_path))):
            return manifest_path
        any_modified = False
        for name, expected in manifest.items():
            stat = os.stat(path := f"{directory}/{name}")  # noqa: PTH116
            modified = _get_change_time_ns(stat) > manifest_time_ns
            if stat.st_size != expected[0] or ((verify_all or modified) and _compute_checksum(Path(path)) != expected):
                return path
            any_modified |= modified
    except FileNotFoundError, NotADirectoryError:
        return path
    if any_modified:
        with suppress(OSError):
            os.utime(manifest_path)  # so that a copied directory is verified once, not on every run
    return None


def _get_change_time_ns(stat: os.stat_result) -> int:
    return max(stat.st_mtime_ns, stat.st_ctime_ns)


def _compute_checksum(path: Path) -> list[int]:
    size = crc = 0
    with path.open("rb", buffering=0) as file:
        while block := file.read(1 << 18):
            size, crc = size + len(block), extend(crc, block)
    return [size, crc]
