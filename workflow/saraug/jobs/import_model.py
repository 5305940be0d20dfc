"""The job that copies a saved model into the store, so that no job reads a file that can change during the run."""

import shutil
from pathlib import Path

from saraug.errors import InputError
from saraug.specs.raw import ImportSpec
from saraug.store.fingerprint import compute_file_digest
from saraug.store.job import Job


def import_model(spec: ImportSpec, job: Job) -> None:
    """Copy the model at `spec.path`. Raise `InputError` if the copy does not match `spec.fingerprint`."""
    destination = job.output_directory / "model.safetensors"
    if (
        not Path(spec.path).is_file()
        or compute_file_digest(shutil.copyfile(spec.path, destination)) != spec.fingerprint
    ):
        raise InputError(f"{spec.path} changed during this run. Run the same command again.")
