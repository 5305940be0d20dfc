"""Pivot tables in the style of a paper: the compared factor spans the columns, next to any published values."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from saraug.evaluation.intervals import ONE_SEED
from saraug.evaluation.runs import TRANSDUCTIVE
from saraug.report import formatting
from saraug.report.formatting import COLUMN_NAMES, DAGGER, MEASUREMENT_COLUMN_NAMES, METRIC_NAMES, get_column_name
from saraug.report.summary import STATISTICS
from saraug.report.text_tables import Table

# Limits on the value columns (in characters) and on the rows, so that a table fits a laptop's window.
MAX_TABLE_WIDTH, MIN_COLUMN_WIDTH, MAX_EXPANDED_ROWS = 100, 10, 32
SECONDARY_METRICS = ("tnr95", "known_rejected", "unknown_rejected")
Cell = dict[str, Any]


def format_cells(summary: pd.DataFrame) -> list[Cell]:
    """Return a cell per row of `summary`: its labels, `seeds`, its value as `text`, and the published `paper` text."""
    cells = []
    for row in summary.to_dict("records"):
        labels = {name: str(value) for name, value in row.items() if name not in (*STATISTICS, TRANSDUCTIVE)}
        labels["train_set"] += DAGGER if row.get(TRANSDUCTIVE) else ""
        texts = {"text": _format_mean(row, "mean", "sd"), "paper": _format_mean(row, "paper_mean", "paper_sd")}
        cells.append(texts | labels | {"seeds": row.get("seeds", 0)})
    return cells


def _format_mean(row: dict[str, Any], mean_key: str, sd_key: str) -> str:
    mean, sd = row.get(mean_key, math.nan), row.get(sd_key, math.nan)
    return "" if math.isnan(mean) else f"{mean:.1f}" + ("" if math.isnan(sd) else f" ± {sd:.2f}")


def _split_by_metric(cells: list[Cell]) -> list[list[Cell]]:
    return [[cell for cell in cells if cell["metric"] == metric] for (metric,) in _list_unique(cells, ["metric"])]


def build_metric_tables(cells: list[Cell], paper_heading: str = "", title_suffix: str = "") -> list[Table]:
    """Return a table per metric in `cells`. With a `paper_heading`, published values get their own columns."""
    return [
        _pivot_cells(group, [], _choose_column_factors(group), paper_heading, title_suffix)
        for group in _split_by_metric(cells)
    ]


def build_published_tables(cells: list[Cell], published: dict[str, Any], heading: str) -> tuple[list[Table], bool]:
    """Lay out the `cells` that occur in the entry `published` of published.yaml like the published table.

    `heading` labels the published values. Returns a table per metric, and whether the tables cover all `cells`.
    """
    layout, columns = published["shape"], published["columns"]
    published_rows = [dict(zip(columns, row, strict=False)) for row in published["rows"]]
    # Unpublished networks are always included, and unpublished objectives if no published objective was run.
    has_objective = {row.get("objective") for row in published_rows} & {cell["objective"] for cell in cells}
    free_factors = ["model", *([] if has_objective else ["objective"]), *layout.get("free", ())]
    factors = [name for name in columns if name not in free_factors]
    conditions = dict.fromkeys(tuple(str(row[name]) for name in factors) for row in published_rows)
    keyed_cells = [(tuple(cell.get(name, "").removesuffix(DAGGER) for name in factors), cell) for cell in cells]
    selected = [cell for condition in conditions for key, cell in keyed_cells if key == condition]
    for name, pattern in layout.get("split", {}).items():
        matches = [(cell, re.fullmatch(pattern, cell[name])) for cell in selected]
        selected = [cell | {name: ""} | match.groupdict() for cell, match in matches if match]
    suffix, groups = f", laid out as {published['title']}", _split_by_metric(selected)
    tables = [_pivot_cells(group, layout["down"], layout["across"], heading, suffix) for group in groups]
    return [replace(table, is_expanded=True) for table in tables], len(selected) == len(cells)


def _list_factors(cells: list[Cell]) -> list[str]:
    names = [name for name in cells[0] if name not in ("text", "paper", "seeds", "metric")]
    return [name for name in names if any(cell[name] for cell in cells)]


def _get_key(cell: Cell, factors: Sequence[str]) -> tuple[str, ...]:
    return tuple(cell[name] for name in factors)


def _list_unique(cells: list[Cell], factors: Sequence[str]) -> list[tuple[str, ...]]:
    return list(dict.fromkeys(_get_key(cell, factors) for cell in cells))


def _choose_column_factors(cells: list[Cell]) -> list[str]:
    """Return the highest-priority factor that fits the width and fills 40% of the table, or else fills the most."""
    factors = _list_factors(cells)
    varying = [name for name in factors if len(_list_unique(cells, [name])) > 1]
    sweep_keys = [name for name in varying if name not in (*COLUMN_NAMES, "objective", "detector", "ablated")]
    sets = ["train_set", "test_set"] if {"model", "objective"} & set(varying) else ["test_set", "train_set"]
    densities = {}
    for name in ("detector", *sweep_keys[-1:], *sets, "objective", "model"):
        values = _list_unique(cells, [name]) if name in varying else []
        width = sum(max(len(value), MIN_COLUMN_WIDTH) + 1 for (value,) in values)
        if values and (width <= MAX_TABLE_WIDTH or name == "detector"):
            row_count = len(_list_unique(cells, [factor for factor in factors if factor != name]))
            densities[name] = min(0.4, len(cells) / (row_count * len(values)))
    if densities:
        return [max(densities, key=lambda name: densities[name])]
    return [] if "test_set" in varying else ["test_set"]


def _pivot_cells(cells: list[Cell], required: list[str], column_factors: list[str], heading: str, suffix: str) -> Table:
    """Pivot the `cells` of one metric. Constant factors move to the title, unless `required` as row labels.

    At least one row label remains. `heading` labels the published values, and `suffix` extends the title.
    """
    metric = cells[0]["metric"]
    factors = list(dict.fromkeys([*required, *(name for name in _list_factors(cells) if name not in column_factors)]))
    row_factors = [name for name in factors if name in required or len(_list_unique(cells, [name])) > 1] or factors[:1]
    grid = {(_get_key(cell, row_factors), _get_key(cell, column_factors)): cell for cell in cells}
    published_keys = {column_key for (_, column_key), cell in grid.items() if cell["paper"] and heading}
    column_keys = _list_unique(cells, column_factors)
    columns = [(key, field) for key in column_keys for field in ("text", "paper")[: 1 + (key in published_keys)]]
    # Rows with equal leading labels are adjacent.
    orders = [[value for (value,) in _list_unique(cells, [name])] for name in row_factors]
    row_keys = sorted(_list_unique(cells, row_factors), key=lambda key: [*map(list.index, orders, key, strict=True)])
    rows = [[*row, *(grid.get((row, key), {}).get(field, "") for key, field in columns)] for row in row_keys]
    header = [get_column_name(name, metric) for name in row_factors]
    names = [" → ".join(key) or "%" for key, _ in columns]
    column_title = " → ".join(get_column_name(name, metric) for name in column_factors)
    title = f"{METRIC_NAMES.get(metric, metric)} in percent"
    groups = [""] * len(header) + [column_title] * len(names) if column_title else []
    if published_keys:
        groups, names = [""] * len(header) + names, ["ours" if field == "text" else heading for _, field in columns]
        title += f" by {column_title}" if column_title else ""
    constants = _format_constants({name: cells[0][name] for name in factors if name not in row_factors}, metric)
    title += constants if metric in MEASUREMENT_COLUMN_NAMES else suffix + constants + _format_seed_counts(cells)
    return Table(title, header + names, rows, len(header), groups, is_expanded=metric not in SECONDARY_METRICS)


def _format_constants(constants: dict[str, str], metric: str = "") -> str:
    text = "; ".join(f"{get_column_name(name, metric)} {value}" for name, value in constants.items())
    return f" ({text})" if text else ""


def _format_seed_counts(cells: list[Cell]) -> str:
    counts = {cell["seeds"] for cell in cells}
    if multiple := " or ".join(map(str, sorted(counts - {0, 1}))):
        return f". Mean ± sd of {multiple} seeds" + ("; one seed where no sd is shown" if 1 in counts else "")
    return ". One seed" if 1 in counts else ""


def build_holdout_tables(worst: pd.DataFrame, summary: pd.DataFrame) -> list[Table]:
    """Return collapsed tables of the `worst` hold-outs and, if they are the worst of several, of all in `summary`."""
    cells = format_cells(worst.drop(columns=["holdouts", "mean", "worst_holdout"]).rename(columns={"worst": "mean"}))
    cells = [cell | {"text": f"{cell['text']} ({name})"} for cell, name in zip(cells, worst.worst_holdout, strict=True)]
    tables = build_metric_tables(cells, title_suffix=", the worst hold-out")
    if (worst.holdouts > 1).any():
        tables += build_metric_tables(format_cells(summary), title_suffix=", each hold-out")
    return [replace(table, is_expanded=False) for table in tables]


def build_comparison_tables(comparisons: pd.DataFrame) -> list[Table]:
    """Return a table per varied factor and metric in `comparisons`, the result of `compare_conditions`."""
    tables: list[Table] = []
    for (factor, metric), group in comparisons.groupby(["varied", "metric"], sort=False):
        group = group.assign(J=group.J.map(lambda size: str(size or "")))
        context = [name for name in group.loc[:, "model":"detector"] if name != factor and (group[name] != "").any()]
        varying = [name for name in context if group[name].nunique() > 1]
        rows = [
            [*(row[name] for name in ("candidate", "control", *varying)), *_format_comparison(row)]
            for row in group.to_dict("records")
        ]
        labels = [get_column_name(factor), "control", *map(get_column_name, varying)]
        header = [*labels, "seeds", "mean", "control mean", "gain", "95% interval", "verdict"]
        title = f"Comparison with controls: {METRIC_NAMES[metric]} in percent, by {labels[0]}"
        title += _format_constants({name: group[name].iloc[0] for name in context if name not in varying})
        is_expanded = (not tables or factor == "swept") and len(rows) <= MAX_EXPANDED_ROWS
        tables.append(Table(title, header, rows, len(labels), is_expanded=is_expanded))
    return tables


def _format_comparison(row: dict[str, Any]) -> list[str]:
    interval = formatting.format_interval(row["low"], row["high"])
    if row["verdict"] == ONE_SEED:
        interval = f"chips only: {formatting.format_interval(row['chips_low'], row['chips_high'])}"
    means = f"{row['mean']:.1f}", f"{row['control_mean']:.1f}"
    return [str(row["seeds"]), *means, formatting.format_signed(row["difference"]), interval, row["verdict"]]


def build_view_tables(views: pd.DataFrame, model_name: str) -> list[Table]:
    """Return a collapsed table per grouping in `views`, the result of `compute_accuracy_by_view` for `model_name`."""
    tables: list[Table] = []
    for grouping, group in views.groupby("by", sort=False):
        texts = {(row.value, row.test_set): f"{row.accuracy:.1f} ({row.chips})" for row in group.itertuples()}
        sets = list(group.test_set.unique())
        rows = [
            [value if isinstance(value, str) else f"{value:g}", *(texts.get((value, name), "") for name in sets)]
            for value in group.value.unique()
        ]
        title = f"Accuracy in percent by {str(grouping).partition(' ')[0]} (chip counts in parentheses; {model_name})"
        if len(rows) > 1 or not tables:
            tables.append(Table(title, [grouping, *sets], rows, 1, ["", *["test set"] * len(sets)], is_expanded=False))
    return tables
