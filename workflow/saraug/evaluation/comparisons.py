"""Paired comparisons of each condition of an experiment with its controls, with all other factors held equal."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import pandas as pd

from saraug.evaluation.intervals import MetricEstimate, average_estimates, compute_paired_difference
from saraug.evaluation.runs import get_holdout_size
from saraug.settings.learning import BASELINE_DETECTOR

# The factors that a comparison may vary, in order of importance.
FACTORS = ("train_set", "swept", "objective", "model", "detector")
# Keyed by seed, then by hold-out.
Estimates = dict[int, dict[str, MetricEstimate]]
Controls = Mapping[str, Sequence[str]]


class Condition(NamedTuple):
    """One combination of factor values. The field names are columns of the comparisons CSV file."""

    metric: str
    model: str
    objective: str
    train_set: str
    swept: tuple[tuple[str, Any], ...]
    test_set: str
    # The number of held-out classes. Hold-outs of equal size are averaged.
    J: int
    ood_set: str
    detector: str


def compare_conditions(rows: Sequence[dict[str, Any]], controls: Controls, sweep_keys: Sequence[str]) -> pd.DataFrame:
    """Return one row per comparison, from the `rows` of `compute_metric_rows`.

    `controls` maps each training set to its control sets. The first objective, network and value of the `sweep_keys`
    are the controls of the remaining ones, and the baseline detector is the control of the other detectors.
    """
    estimates: dict[Condition, Estimates] = {}
    for row in rows:
        if row.get("estimate"):
            holdout = row.get("holdout", "")
            labels = {name: row.get(name, "") for name in Condition._fields}
            labels["J"] = get_holdout_size(holdout)
            labels["swept"] = tuple((key, row[key]) for key in sweep_keys if key in row)
            estimates.setdefault(Condition(**labels), {}).setdefault(row["seed"], {})[holdout] = row["estimate"]
    comparisons = []
    for factor in FACTORS:
        for candidate, control in _pair_with_controls(list(estimates), factor, controls):
            if all(aligned := _align_estimates(estimates[candidate], estimates[control])):
                labels, control_labels = _get_labels(candidate), _get_labels(control)
                names = {"varied": factor, "candidate": labels[factor], "control": control_labels[factor]}
                comparisons.append(names | labels | asdict(compute_paired_difference(*aligned)))
    # Rounded like the summary's means, so that a tie such as 68.75 prints the same in both tables.
    return pd.DataFrame(comparisons).round({"mean": 3, "control_mean": 3})


def _get_labels(condition: Condition) -> dict[str, Any]:
    return condition._asdict() | {"swept": format_sweep_values(dict(condition.swept))}


def format_sweep_values(sweep_values: Mapping[str, Any]) -> str:
    """Format `sweep_values` as "key = value, ...". The value of `ablated` already names its key."""
    texts = {key: f"{key} = {value}" for key, value in sweep_values.items() if value != ""}
    if "ablated" in texts:
        texts["ablated"] = "nothing ablated" if sweep_values["ablated"] == "nothing" else sweep_values["ablated"]
    return ", ".join(texts.values())


def _pair_with_controls(conditions: list[Condition], factor: str, controls: Controls) -> Iterator[list[Condition]]:
    # A training set may be swept although its control is not.
    ignored_fields: dict[str, Any] = dict.fromkeys([factor, "swept"] if factor == "train_set" else [factor])
    groups: dict[Condition, list[Condition]] = {}
    for condition in conditions:
        groups.setdefault(condition._replace(**ignored_fields), []).append(condition)
    # The baseline detector does not depend on the trained model, so it is never a candidate.
    for candidate in (condition for condition in conditions if condition.detector != BASELINE_DETECTOR):
        peers, swept = groups[candidate._replace(**ignored_fields)], dict(candidate.swept)
        if factor == "train_set":
            peers = [peer for peer in peers if all(swept.get(key, value) == value for key, value in peer.swept)]
            control_sets = controls.get(candidate.train_set, ())
            matches = [[peer for peer in peers if peer.train_set == name] for name in control_sets]
        else:
            matches = [[peer for peer in peers if factor != "detector" or peer.detector == BASELINE_DETECTOR]]
        yield from ([candidate, match[0]] for match in matches if match and match[0] != candidate)


def _align_estimates(candidate: Estimates, control: Estimates) -> list[list[MetricEstimate]]:
    """Return, for each side, one estimate per common seed, averaged over the common hold-outs."""
    sides = [[side[seed] for seed in candidate if seed in control] for side in (candidate, control)]
    holdouts = [name for name in next(iter(candidate.values())) if all(name in run for side in sides for run in side)]
    return [[average_estimates([run[name] for name in holdouts]) for run in side if holdouts] for side in sides]
