"""The job that compares automatic segmentation masks with provided masks."""

import json
from pathlib import Path

import pandas as pd

from saraug.augment.segment import segment_chips
from saraug.chips.model import require_masks
from saraug.chips.storage import Chips
from saraug.settings.steps import Segment
from saraug.specs.results import MaskOverlapSpec
from saraug.store.job import Job


def measure_mask_overlap(spec: MaskOverlapSpec[Path], job: Job) -> None:
    """Write the mean IoU per class of `spec.chips` to rows.json, in percent. Target and shadow count as one region."""
    chips, overlaps = Chips.open(spec.chips), []
    for block in chips.iter_blocks():
        provided, automatic = (
            require_masks(block, "mask_overlap") > 0,
            segment_chips(block, Segment())["mask"].values > 0,
        )
        overlaps += list(100 * (provided & automatic).sum((1, 2)) / (provided | automatic).sum((1, 2)).clip(1))
    by_class = pd.Series(overlaps).groupby(chips.table.label).mean()
    means = {**by_class, "all": by_class.mean()}
    rows = [{"model": "segment", "test_set": name, "metric": "iou", "value": value} for name, value in means.items()]
    (job.output_directory / "rows.json").write_text(
        json.dumps({"rows": rows, "note": f"Masks of {len(overlaps)} chips."})
    )
