"""Runs one job, and creates its artifact atomically."""

import json
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from saraug.errors import InputError
from saraug.plugins import load_import_path
from saraug.store import syntax
from saraug.store.atomic import atomic_write, hold_file_lock, remove_atomically
from saraug.store.checksums import is_complete, verify_checksums, write_manifest
from saraug.store.code import compute_source_digest
from saraug.store.job import Job
from saraug.store.libraries import get_library_versions

FORMAT_VERSION = 2


def build_artifact(job_json: str, artifact_path: Path, threads: int = 1) -> None:
    """Build the artifact at `artifact_path` with `threads` threads, unless it is already complete.

    `job_json` comes from `Artifact.serialize_job`. Raises `InputError` if the code or libraries changed since then.
    """
    description, store, artifact_id = json.loads(job_json), artifact_path.parents[1], artifact_path.name
    syntax.load_ast_cache(store)
    _check_code_unchanged(description["cache_key_inputs"])
    with hold_file_lock(
        store / "locks" / f"{artifact_id}.lock", f"waiting for another job that is building {artifact_id}."
    ):
        if is_complete(artifact_path):
            return
        # While the lock is held, any temporary directory of this artifact belongs to a build that crashed.
        for path in (*artifact_path.parent.glob(f".{artifact_id}.*.partial"), *filter(Path.exists, [artifact_path])):
            remove_atomically(path)
        _run_job(description, artifact_path, threads)


def _run_job(description: dict[str, Any], artifact_path: Path, threads: int) -> None:
    start_time, key_inputs = time.perf_counter(), description["cache_key_inputs"]
    input_paths = list(map(Path, description["inputs"]))
    for path in input_paths:
        verify_checksums(path)
    with atomic_write(artifact_path) as output_directory:
        output_directory.mkdir()
        function = load_import_path(key_inputs["code"][0])
        spec = TypeAdapter(get_type_hints(function)["spec"]).validate_python(description["spec"])
        try:
            function(spec, job := Job(output_directory, artifact_path, threads))
        finally:
            # An input may have been corrupted while the function was reading it.
            for path in input_paths:
                if not is_complete(path):
                    verify_checksums(path)
        cost = {"seconds": round(time.perf_counter() - start_time, 2), "peak_mb": _get_peak_memory_mb()}
        record = {"format_version": FORMAT_VERSION, **key_inputs, "inputs": [path.name for path in input_paths]}
        (output_directory / "settings.json").write_text(json.dumps(record | {"cost": cost}, indent=1))
        write_manifest(
            output_directory,
            {Path(os.path.relpath(path, artifact_path)).as_posix(): path for path in job.referenced_inputs},
        )
    job.resume_path.unlink(missing_ok=True)


def _check_code_unchanged(key_inputs: dict[str, Any]) -> None:
    source = compute_source_digest(tuple(key_inputs["code"]))
    if source.digest != key_inputs["code_digest"]:
        raise InputError("The code was edited during this run. Run the same command again.")
    installed = get_library_versions(source.libraries)
    for name in sorted({*installed, *key_inputs["libraries"]}):
        if (actual := installed.get(name, "absent")) != (expected := key_inputs["libraries"].get(name, "absent")):
            raise InputError(
                f"The run was planned with {name} {expected}, and this job finds {actual}. "
                "Use the same environment on all machines, and run the same command again."
            )


def _get_peak_memory_mb() -> int:
    with suppress(ImportError):  # Windows has no `resource` module
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024 ** (2 if sys.platform == "darwin" else 1)
    return 0
