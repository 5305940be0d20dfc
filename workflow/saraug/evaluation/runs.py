"""Metric rows, computed from each run's per-chip scores."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from saraug.evaluation.intervals import estimate_auroc, estimate_mean
from saraug.evaluation.ood import ood_metrics
from saraug.formats.vehicles import get_class_key
from saraug.specs.results import METRIC_COLUMNS, OOD_COLUMNS, RunLabels

TRANSDUCTIVE = "transductive"


@dataclass(frozen=True)
class ScoredRun(RunLabels):
    """One model's labels, and its scores.csv with one row per chip."""

    scores: pd.DataFrame

    def list_test_sets(self) -> list[str]:
        """Return the names of the test sets, in scoring order."""
        return [name.removeprefix("test/") for name in self.scores.set.unique() if name.startswith("test/")]

    def select_known_chips(self, test_set: str) -> pd.DataFrame:
        """Return the scores of the chips of `test_set` that are not held out, with a boolean column `correct`."""
        rows = self.scores[self.scores.set == f"test/{test_set}"]
        rows = rows[~rows.label.map(get_class_key).isin(self.holdout)]
        return rows.assign(correct=rows.label.map(get_class_key) == rows.predicted.map(get_class_key))

    def select_ood_sets(self, test_set: str) -> dict[str, pd.DataFrame]:
        """Return the scores of each OOD set by name, preceded by `holdout`: any held-out chips of `test_set`."""
        sets = {str(name): rows for name, rows in self.scores.groupby("set", sort=False)}
        rows = sets.get(f"holdout/{test_set}", sets[f"test/{test_set}"])
        held_out = rows[rows.label.map(get_class_key).isin(self.holdout)]
        ood_sets = {name.removeprefix("ood/"): rows for name, rows in sets.items() if name.startswith("ood/")}
        return ({"holdout": held_out} if len(held_out) else {}) | ood_sets

    def get_labels(self) -> dict[str, Any]:
        """Return the columns that identify this run in a metrics table. Non-scalar sweep values become JSON."""
        labels = {"model": self.model, "objective": self.objective, "train_set": self.train_set, "seed": self.seed}
        labels |= {"holdout": "+".join(self.holdout)} if self.holdout else {}
        for key, value in self.swept.items():
            labels[key] = value if isinstance(value, int | float | str) else json.dumps(value)
        return labels | ({TRANSDUCTIVE: True} if self.transductive else {})


def get_holdout_size(holdout: str) -> int:
    """Return the number of classes in a `holdout` label such as "a+b"."""
    return holdout.count("+") + 1 if holdout else 0


def index_clusters(runs: list[ScoredRun]) -> int:
    """Replace the cluster names in the `block` column of all `runs` by indices, in place. Return the cluster count.

    All chips with the same source get the cluster of that source's first occurrence.
    """
    by_name: dict[str, int] = {}
    by_source: dict[str, int] = {}
    for run in runs:
        indices = [by_name.setdefault(name, len(by_name)) for name in run.scores.block.tolist()]
        run.scores["block"] = list(map(by_source.setdefault, run.scores.source.tolist(), indices, strict=True))
    return len(by_name)


def compute_metric_rows(run: ScoredRun, cluster_count: int = 0) -> Iterator[dict[str, Any]]:
    """Yield one row per metric value (in percent) of `run`.

    With the `cluster_count` from `index_clusters`, accuracy and AUROC rows also hold an `estimate` for comparisons.
    """
    # A saved model contains its detector, which `run.detectors` does not list.
    detectors = run.detectors or [name.removeprefix("score_") for name in run.scores if name.startswith("score_")]
    for test_set in run.list_test_sets():
        labels, known = run.get_labels() | {"test_set": test_set}, run.select_known_chips(test_set)
        correct = known.correct.to_numpy(float)
        estimate = estimate_mean(correct, known.block.to_numpy(), cluster_count) if cluster_count else None
        yield labels | {"metric": "accuracy", "value": 100 * known.correct.mean(), "estimate": estimate}
        if "accepted" in known:
            yield labels | {"metric": "known_rejected", "value": 100 * (~known.accepted).mean()}
        for ood_set, unknown in run.select_ood_sets(test_set).items():
            ood_labels = labels | {"ood_set": ood_set}
            if "accepted" in known:
                yield ood_labels | {"metric": "unknown_rejected", "value": 100 * (~unknown.accepted).mean()}
            clusters = [chips.block.to_numpy() for chips in (known, unknown)] if cluster_count else []
            for detector in detectors:
                scores = [chips[f"score_{detector}"].to_numpy() for chips in (known, unknown)]
                row, values = ood_labels | {"detector": detector}, ood_metrics(*scores)
                estimate = estimate_auroc(scores, clusters, cluster_count) if cluster_count else None
                yield row | {"metric": "auroc", "value": values["auroc"], "estimate": estimate}
                yield row | {"metric": "tnr95", "value": values["tnr95"]}


def build_ensembles(runs: list[ScoredRun]) -> Iterator[ScoredRun]:
    """Yield a soft-voting ensemble (mean class probabilities) for each group of `runs` that differ in objective."""
    groups: dict[tuple, list[ScoredRun]] = {}
    for run in runs:
        groups.setdefault((run.model, run.train_set, run.seed, str(run.swept), *run.holdout), []).append(run)
    # A seed that lacks an objective gets no ensemble.
    objective_count = max(map(len, groups.values()), default=0)
    for members in groups.values():
        if len(members) == objective_count > 1:
            mean = pd.concat(run.scores.filter(regex="^p_") for run in members).groupby(level=0).mean()
            scores = members[0].scores.filter(["set", "label", "block"]).assign(predicted=mean.idxmax(axis=1).str[2:])
            yield replace(members[0], objective="ensemble", detectors=[], scores=scores)


def collect_metric_rows(runs: list[ScoredRun], with_ensembles: bool = False) -> list[dict[str, Any]]:
    """Index the clusters of `runs`, and return their metric rows, with those of ensembles if `with_ensembles`."""
    cluster_count, ensembles = index_clusters(runs), build_ensembles(runs) if with_ensembles else ()
    return [row for run in (*runs, *ensembles) for row in compute_metric_rows(run, cluster_count)]


def build_metrics_table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Tabulate metric `rows`: the standard columns, then any OOD columns, sweep keys and `transductive`."""
    keys = dict.fromkeys(key for row in rows for key in row if key != "estimate")
    columns = METRIC_COLUMNS + (OOD_COLUMNS if set(OOD_COLUMNS) & set(keys) else [])
    columns += sorted((key for key in keys if key not in columns), key=lambda key: key == TRANSDUCTIVE)
    defaults = dict.fromkeys(columns, "") | {"seed": 0, TRANSDUCTIVE: False}
    table = pd.DataFrame([defaults | row for row in rows], columns=columns, dtype=object)
    return table.astype({"seed": int, "value": float}).round({"value": 4})


def get_sweep_keys(metrics: pd.DataFrame) -> list[str]:
    """Return the columns of the table `metrics` that are swept config keys."""
    return [name for name in metrics if name not in (*METRIC_COLUMNS, *OOD_COLUMNS, TRANSDUCTIVE)]
