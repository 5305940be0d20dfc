"""The job that estimates phase histories."""

from pathlib import Path

from saraug.augment.phase_history.estimate import estimate_scatterers
from saraug.chips.storage import ZARR_DIRECTORY_NAME, Chips, write_blocks
from saraug.specs.chips import FitSpec
from saraug.store.job import Job


def estimate_phase_history(spec: FitSpec[Path], job: Job) -> None:
    """Fit the complex chips `spec.chips` with the settings `spec.fit`, and store the estimates as a chip set."""
    write_blocks(
        (estimate_scatterers(block, spec.fit, job.threads) for block in Chips.open(spec.chips).iter_blocks()),
        job.output_directory / ZARR_DIRECTORY_NAME,
    )
