"""Aggregation of metrics over seeds, hold-outs and chips. All values are in percent."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from saraug.evaluation.clusters import SECTOR_DEG
from saraug.evaluation.intervals import get_t_quantile
from saraug.evaluation.runs import get_holdout_size

LOWER_IS_BETTER = ("known_rejected",)
STATISTICS = ("seeds", "mean", "sd", "min", "max", "ci95", "paper_mean", "paper_sd")


def aggregate_seeds(metrics: pd.DataFrame) -> pd.DataFrame:
    """Return a summary: the statistics of `metrics` over seeds. `ci95` is the half-width of the mean's interval."""
    keys = [column for column in metrics if column not in ("seed", "value")]
    statistics = {"seeds": "count", "mean": "mean", "sd": "std", "min": "min", "max": "max"}
    table = metrics.groupby(keys, sort=False).value.agg(**statistics).reset_index()
    factors = {count: get_t_quantile(count) / np.sqrt(count) if count > 1 else np.nan for count in set(table.seeds)}
    return table.assign(ci95=table.seeds.map(factors) * table.sd).round({"mean": 3})


def average_holdouts(metrics: pd.DataFrame) -> pd.DataFrame:
    """Average `metrics` per seed over hold-outs of equal size. `holdout` becomes a label such as "mean of 3 pairs"."""
    table = metrics.assign(J=metrics.holdout.map(get_holdout_size))
    groups = table.groupby([column for column in table if column not in ("holdout", "value")], sort=False)
    table = groups.agg(holdout=("holdout", "first"), value=("value", "mean"), count=("value", "size")).reset_index()
    nouns = table.J.map(lambda size: {1: "classes", 2: "pairs", 3: "triples"}.get(size, f"sets of {size}"))
    labels = "mean of " + table["count"].astype(str) + " " + nouns
    return table.assign(holdout=table.holdout.where(table["count"] == 1, labels))[list(metrics)]


def find_worst_holdouts(summary: pd.DataFrame) -> pd.DataFrame:
    """Return the mean and the worst hold-out per number J of held-out classes. Every `summary` row needs a hold-out."""
    summary = summary.assign(J=summary.holdout.map(get_holdout_size))
    keys = [column for column in summary if column not in (*STATISTICS, "holdout")]
    signed_means = summary["mean"].where(~summary.metric.isin(LOWER_IS_BETTER), -summary["mean"])
    groups = summary.assign(signed_mean=signed_means).groupby(keys, sort=False)
    worst = summary.loc[groups.signed_mean.idxmin()]
    table = groups["mean"].agg(holdouts="count", mean="mean")
    return table.assign(worst=worst["mean"].to_numpy(), worst_holdout=worst.holdout.to_numpy()).reset_index()


def merge_published(summary: pd.DataFrame, published: dict[str, Any]) -> pd.DataFrame:
    """Add the columns `paper_mean` and `paper_sd` to `summary`, from the entry `published` of published.yaml."""
    values = pd.DataFrame(published["rows"], columns=[*published["columns"], "paper_mean", "paper_sd"])
    keys = [column for column in published["columns"] if column in summary]
    values = values[[*keys, "paper_mean", "paper_sd"]].drop_duplicates(keys).astype({"paper_sd": float})
    return summary.merge(values, "left", keys)


def compute_accuracy_by_view(predictions: Mapping[str, pd.DataFrame], seed_count: int) -> pd.DataFrame:
    """Return accuracy by class, azimuth, depression and serial, from the `predictions` of `seed_count` seeds."""
    rows = []
    for test_set, chips in predictions.items():
        groupings = {
            "class": chips.label,
            f"azimuth from (bins of {SECTOR_DEG}°)": chips.azimuth % 360 // SECTOR_DEG * SECTOR_DEG,
            "depression": chips.depression,
            "serial": (chips.label + " " + chips.serial).where(chips.serial != ""),
        }
        for grouping, values in groupings.items():
            for value, correct in chips.correct.groupby(values):
                rows.append((test_set, grouping, value, len(correct) // seed_count, round(100 * correct.mean(), 1)))
    return pd.DataFrame(rows, columns=["test_set", "by", "value", "chips", "accuracy"])
