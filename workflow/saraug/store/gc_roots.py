"""Lets several studies use one results directory: a run lock, and a garbage collection root for each study."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock

from saraug.errors import InputError
from saraug.store.atomic import acquire_file_lock
from saraug.store.records import read_record, write_record

# The readers skip a directory that contains this file, so a results directory may be inside a data directory.
MARKER_FILE_NAME = ".saraug-results"


@dataclass(frozen=True)
class GcRoot:
    """The IDs of the artifacts that `study` has used. `saraug prune` for another study does not delete them."""

    study: str
    artifacts: list[str]
    # Whether the study's jobs ran in the conda environment.
    pinned: bool = False


def get_study_name(results_dir: Path, preset: str, config_files: Iterable[Path], options: dict[str, Any]) -> str:
    """Identify a study by its `preset`, its `config_files` and any `data_dir` in its `--config` `options`.

    Paths are relative to `results_dir`, so the name survives edits, another working directory, and a move of both.
    """
    paths = [Path(str(path)).expanduser() for path in (*config_files, options.get("data_dir")) if path]
    return ", ".join([f"preset {preset}", *(os.path.relpath(path.resolve(), results_dir.resolve()) for path in paths)])


@cache
def acquire_run_lock(results_dir: Path) -> BaseFileLock:
    """Wait for the lock on `results_dir`, and hold it until the process exits.

    Snakemake deletes an output when it starts or cancels a job, even if another run is reading that output.
    """
    message = f"waiting for another run that uses {results_dir}. To run concurrently, set a different `results_dir`."
    lock = acquire_file_lock(results_dir / "store" / "locks" / "run.lock", message)
    if not (results_dir / MARKER_FILE_NAME).exists():
        (results_dir / MARKER_FILE_NAME).touch()
    return lock


def read_gc_root(store: Path, study: str) -> GcRoot:
    """Read the GC root of `study` in `store`. A missing or corrupt root has no artifacts."""
    return GcRoot(**read_record(_get_gc_root_path(store, study)) or {"study": study, "artifacts": []})


def write_gc_root(store: Path, gc_root: GcRoot) -> None:
    """Write `gc_root` to `store`, unless it is unchanged."""
    if gc_root != read_gc_root(store, gc_root.study):
        write_record(_get_gc_root_path(store, gc_root.study), asdict(gc_root))


def read_other_gc_roots(store: Path, study: str) -> dict[Path, GcRoot]:
    """Read the GC roots in `store` except that of `study`, by file path. Raises `InputError` for a corrupt root."""
    roots_by_path = {}
    for path in sorted(set((store / "studies").glob("[!.]*")) - {_get_gc_root_path(store, study)}):
        if not (values := read_record(path)):
            raise InputError(f"{path}, another study's list of artifacts, is corrupt. Run that study, or delete it.")
        roots_by_path[path] = GcRoot(**values)
    return roots_by_path


def _get_gc_root_path(store: Path, study: str) -> Path:
    return store / "studies" / hashlib.sha256(os.fsencode(study)).hexdigest()[:16]
