"""Measures how often the verdict claims a difference, between identical recipes and between different ones.

    python benchmarks/verdicts.py DATA_DIR

Many small models are trained on MSTAR's 17° chips, scored at 15°, and then compared in random groups of seeds.
"""

import sys
from pathlib import Path

import numpy as np
import saraug
import torch
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.selecting import select_chips
from saraug.chips.storage import Chips
from saraug.evaluation.intervals import BETTER, WORSE, compute_paired_difference
from saraug.evaluation.runs import ScoredRun, compute_metric_rows, index_clusters
from saraug.evaluation.scoring import score_set
from saraug.settings.steps import Select

RECIPE = {"recipe": "paper", "epochs": 12, "batch_size": 24, "crop_px": 40, "learning_rate": 3e-3}
SEED_COUNTS, TRIAL_COUNT = (1, 2, 3, 5, 10), 2000


def train_and_score(chips, per_class, seeds, held_out_class=None):
    """Return a run per seed, trained on `per_class` chips of each class except `held_out_class`."""
    known = Chips([chips.isel(chip=(chips.depression.values == 17) & (chips.label.values != held_out_class))])
    train_set = known.load(select_chips(known, known.table, Select(per_class=per_class)).index)
    test_set = Chips([chips.isel(chip=chips.depression.values == 15)])
    runs, holdout = [], [held_out_class] if held_out_class else []
    for seed in seeds:
        scores = score_set(saraug.train(train_set, seed=seed, detector="softmax", **RECIPE), {}, test_set)
        runs.append(ScoredRun("", "", "", seed, holdout, [], scores.assign(set="test/test")))
    return runs


def collect_estimates(runs, metric, cluster_count):
    """Return the estimate of `metric` for each of `runs`."""
    rows = (row for run in runs for row in compute_metric_rows(run, cluster_count))
    return [row["estimate"] for row in rows if row["metric"] == metric]


def print_claim_rates(name, candidates, controls=None):
    """Print the rate of significant verdicts per seed count. Without `controls`, other `candidates` are the control."""
    generator, cells = np.random.default_rng(0), []
    for seed_count in SEED_COUNTS:
        differences = []
        for _ in range(TRIAL_COUNT):
            shuffled = [candidates[index] for index in generator.permutation(len(candidates))]
            shuffled_controls = shuffled[seed_count:]
            if controls:
                shuffled_controls = [controls[index] for index in generator.permutation(len(controls))]
            differences.append(compute_paired_difference(shuffled[:seed_count], shuffled_controls[:seed_count]))
        rate = np.mean([difference.verdict in (BETTER, WORSE) for difference in differences])
        chips_only_rate = np.mean([difference.chips_low > 0 or difference.chips_high < 0 for difference in differences])
        cells.append(f"{rate:.1%} ({chips_only_rate:.0%})")
    values = [estimate.value for estimate in candidates]
    print(f"{name}, {len(values)} runs, {np.mean(values):.1f} ± {np.std(values, ddof=1):.1f}", *cells, sep=" | ")


def main():
    torch.set_num_threads(1)
    data_directory = Path(sys.argv[1])
    print(f"Rate of significant verdicts with {SEED_COUNTS} seeds; in parentheses, with an interval over chips only")
    raw_chips = ensure_grey_levels(saraug.read_chips(data_directory / "mstar_raw"))
    seeds_by_size = {24: range(60), 32: range(100, 130), 48: range(200, 230)}
    runs_by_size = {size: train_and_score(raw_chips, size, seeds) for size, seeds in seeds_by_size.items()}
    cluster_count = index_clusters([run for runs in runs_by_size.values() for run in runs])
    estimates = {size: collect_estimates(runs, "accuracy", cluster_count) for size, runs in runs_by_size.items()}
    print_claim_rates("identical: raw, 24 chips per class", estimates[24])
    print_claim_rates("identical: raw, 48 chips per class", estimates[48])
    print_claim_rates("different: 32 versus 24", estimates[32], estimates[24])
    print_claim_rates("different: 48 versus 24", estimates[48], estimates[24])
    classes = ["2s1", "brdm2", "d7", "t62", "zil131", "zsu23"]
    jpeg_chips = saraug.read_chips(data_directory / "mstar_jpeg", classes=classes, depressions=[15, 17], size_px=64)
    runs = train_and_score(jpeg_chips, 16, range(40), "t62")
    cluster_count = index_clusters(runs)
    for metric in ("accuracy", "auroc"):
        name = f"identical: JPEGs without azimuths, {metric}"
        print_claim_rates(name, collect_estimates(runs, metric, cluster_count))


if __name__ == "__main__":
    main()
