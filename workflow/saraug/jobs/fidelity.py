"""The job that measures pose fidelity."""

import json
from pathlib import Path

import numpy as np

from saraug.chips.storage import Chips
from saraug.evaluation.fidelity import build_examples, compute_mean_correlations, find_azimuth_pairs
from saraug.specs.results import FidelitySpec
from saraug.store.job import Job


def measure_fidelity(spec: FidelitySpec[Path], job: Job) -> None:
    """Write the correlations of `spec.estimate` per method and offset to rows.json, and images to examples.npz."""
    estimate = Chips.open(spec.estimate)
    pairs, chips = find_azimuth_pairs(estimate.table, spec.fidelity), estimate.parts[0]
    rows = [
        {"model": method, "test_set": f"offset_{offset:g}deg", "metric": "correlation", "value": value}
        for (offset, method), value in compute_mean_correlations(chips, pairs, spec.fidelity, job.threads).items()
    ]
    counts = ", ".join(f"{count} at {offset:g}°" for offset, count in pairs.nominal.value_counts().sort_index().items())
    (job.output_directory / "rows.json").write_text(json.dumps({"rows": rows, "note": f"Pairs of chips: {counts}."}))
    images, titles = build_examples(chips, pairs, spec.fidelity)
    np.savez(job.output_directory / "examples.npz", images=images, titles=titles)
