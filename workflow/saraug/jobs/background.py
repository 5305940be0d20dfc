"""The job that measures background levels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from saraug.chips.intensity import measure_background_level
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.storage import Chips
from saraug.specs.results import BackgroundSpec
from saraug.store.job import Job


def measure_background_levels(spec: BackgroundSpec[Path], job: Job) -> None:
    """Write the mean background level per class of each of `spec.sets`, in percent of white, to rows.json."""
    rows = []
    for name, paths in spec.sets.items():
        chips = Chips.open(paths)
        levels = np.concatenate(
            [measure_background_level(ensure_grey_levels(block).image.values) for block in chips.iter_blocks()]
        )
        for label, mean in pd.Series(levels).groupby(chips.table.label).mean().items():
            rows.append({"train_set": name, "test_set": label, "metric": "background_level", "value": 100 * mean})
    (job.output_directory / "rows.json").write_text(json.dumps({"rows": rows, "note": ""}))
