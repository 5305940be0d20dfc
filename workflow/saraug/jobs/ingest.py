"""The job that reads raw files into a chip set."""

from pathlib import Path

from saraug.chips.reading import ChipReader
from saraug.chips.storage import ZARR_DIRECTORY_NAME, write_blocks
from saraug.errors import InputError
from saraug.formats.listing import list_chips
from saraug.specs.raw import IngestSpec
from saraug.store.download import fetch_remote
from saraug.store.job import Job
from saraug.store.local_files import fingerprint_local_files


def ingest_dataset(spec: IngestSpec[Path], job: Job) -> None:
    """Store the files at `spec.path` as a chip set. Raise `InputError` if they no longer match `spec.fingerprint`."""
    for remote in spec.remotes:
        fetch_remote(remote)  # repairs a cache entry that was corrupted after its download
    path, masks = Path(spec.path), Path(spec.masks) if spec.masks else None
    listing = list_chips(path, spec.reader)
    write_blocks(
        ChipReader(listing, spec.reader, masks, threads=job.threads).iter_blocks(),
        job.output_directory / ZARR_DIRECTORY_NAME,
    )
    if fingerprint_local_files(spec, job.artifact_path.parents[1]) != spec.fingerprint:
        raise InputError(f"Files in {path} changed during this run. Run the same command again.")
