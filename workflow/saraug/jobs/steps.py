"""The job that derives a chip set by a list of steps."""

from pathlib import Path
from typing import Any

import numpy as np

from saraug.augment.pipeline import apply_step, parse_step
from saraug.chips.storage import ZARR_DIRECTORY_NAME, Chips, write_blocks, write_selection
from saraug.plugins import load_import_path
from saraug.settings.steps import PoseGrid, Selection
from saraug.specs.chips import StepsSpec
from saraug.store.job import Job


def run_steps(spec: StepsSpec[Path], job: Job) -> None:
    """Apply `spec.steps` to `spec.chips`: first the selections, then the steps that change pixels."""
    chips = Chips.open(spec.chips)
    steps = [parse_step(planned_step.entry) for planned_step in spec.steps]
    table = chips.table
    for step in steps:
        if isinstance(step, Selection):
            table = load_import_path(step.code)(chips, table, step)
    if all(isinstance(step, Selection) for step in steps) and _try_write_view(spec, chips, table.index.to_numpy(), job):
        return
    blocks = chips.iter_blocks(table.index)
    for step, planned_step in zip(steps, spec.steps, strict=True):
        if isinstance(step, Selection):
            continue
        step_options: dict[str, Any] = {"threads": job.threads} if isinstance(step, PoseGrid) else {}
        step_options |= {role: Chips.open(paths).load() for role, paths in planned_step.references.items()}
        blocks = apply_step(blocks, step, **step_options)
    write_blocks(blocks, job.output_directory / ZARR_DIRECTORY_NAME)


def _try_write_view(spec: StepsSpec[Path], chips: Chips, rows: np.ndarray, job: Job) -> bool:
    """Store `rows` as indices into a single input, without copying pixels. Return whether that was possible."""
    parts = np.unique(chips.part_offsets.searchsorted(rows, "right") - 1)
    if len(parts) != 1:
        return False
    root = write_selection(
        spec.chips[parts[0]],
        rows - chips.part_offsets[parts[0]],
        job.output_directory / ZARR_DIRECTORY_NAME,
        job.artifact_path / ZARR_DIRECTORY_NAME,
    )
    job.referenced_inputs.extend([root] if root else [])
    return bool(root)
