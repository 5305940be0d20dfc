"""The job that fills the shared download cache."""

from saraug.specs.download import DownloadSpec
from saraug.store.download import fetch_remote
from saraug.store.job import Job


def download_dataset(spec: DownloadSpec, job: Job) -> None:
    """Download `spec.remote`. The artifact stays empty: Snakemake deletes outputs, and other runs read the cache."""
    fetch_remote(spec.remote)
