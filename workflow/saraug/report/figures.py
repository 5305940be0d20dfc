"""Selects an experiment's figures and adds them to its section."""

from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

import pandas as pd

from saraug.errors import format_list
from saraug.evaluation import explanations
from saraug.evaluation.comparisons import format_sweep_values
from saraug.evaluation.runs import TRANSDUCTIVE, get_holdout_size, get_sweep_keys
from saraug.learning.metadata import TrainingMetadata
from saraug.report import model_plots, summary, tables
from saraug.report.formatting import DAGGER, METRIC_NAMES, get_column_name
from saraug.report.image_grid import draw_explanations
from saraug.report.plots import plot_metrics
from saraug.report.run_group import PrimaryRunGroup
from saraug.report.section import Section
from saraug.settings.experiments import Plot
from saraug.specs.results import RunLabels

MAX_CURVE_GROUPS, MAX_CURVES_PER_GROUP = 20, 5
HUE_COLUMNS = ("model", "objective", "detector", "ood_set")


def add_metric_plots(section: Section, metrics: pd.DataFrame, plots: Mapping[str, Plot]) -> None:
    """Plot the table `metrics` in `section`: the configured `plots` or else one per metric, and one per sweep key."""
    sweep_keys, hue_columns = get_sweep_keys(metrics), [name for name in HUE_COLUMNS if name in metrics]

    def add_plot(name: str, title: str, rows: pd.DataFrame, x: list[str], hue: list[str]) -> None:
        if TRANSDUCTIVE in rows:
            rows = rows.assign(train_set=rows.train_set + rows[TRANSDUCTIVE].map({True: DAGGER, False: ""}))
        if rows.duplicated(["metric", *x, *hue]).any():
            title += f"; {'points' if x[0] in sweep_keys else 'bars'} are means and whiskers are ranges"
        section.add_figure(name, title, plot_metrics(rows, x, hue, use_points=x[0] in sweep_keys))

    for name, plot in plots.items():
        if len(rows := _filter_rows(metrics, plot)):
            filters = "".join(f", {get_column_name(key)} {format_list(values)}" for key, values in plot.where.items())
            title = name.replace("_", " ").capitalize() + filters
            add_plot(name, title, rows, [plot.x], [plot.hue] if plot.hue else [])
    for key in sweep_keys:
        for metric in ("accuracy", "auroc"):
            if len(rows := metrics[(metrics[key] != "") & (metrics.metric == metric)]):
                hue = [*(name for name in sweep_keys if name != key), "train_set", "test_set", *hue_columns]
                add_plot(f"{metric}-by-{key}", f"{METRIC_NAMES[metric]} by {key}", rows, [key], hue)
    unswept = metrics[(metrics[sweep_keys] == "").all(axis=1)]
    for metric, rows in () if plots else unswept.groupby("metric", sort=False):
        x, hue = (["train_set", "test_set"], hue_columns) if any(rows.model) else (["train_set"], ["test_set"])
        # A single bar of a secondary metric is not worth the rendering time.
        if metric == "accuracy" or len(rows.drop_duplicates([*x, *hue])) > 1:
            add_plot(str(metric), METRIC_NAMES.get(metric, metric), rows, x, hue)


def _filter_rows(metrics: pd.DataFrame, plot: Plot) -> pd.DataFrame:
    for column, values in plot.where.items():
        # Swept numbers arrive as strings in any notation, such as "1e-3" or "0.001".
        numbers = pd.to_numeric(pd.Series(values), errors="coerce").dropna()
        metrics = metrics[metrics[column].map(str).isin([*values, ""]) | metrics[column].isin(numbers)]
    if plot.holdout_size and "holdout" in metrics:
        metrics = metrics[metrics.holdout.map(get_holdout_size).clip(lower=1) == plot.holdout_size]
    return metrics[(metrics[list(filter(None, [plot.x, plot.hue]))] != "").all(axis=1)]


def add_learning_curves(
    section: Section, primary: PrimaryRunGroup, runs: Sequence[tuple[RunLabels, TrainingMetadata]]
) -> None:
    """Plot the learning curves of `runs` in `section`.

    If there are too many, runs that did not converge take priority, then the network and objective of `primary`.
    """
    primary_method = primary.first_run.model, primary.first_run.objective
    entries = [((run.train_set, run.model, run.objective, format_sweep_values(run.swept)), log) for run, log in runs]
    ranked = sorted(entries, key=lambda entry: (entry[1].learnt, entry[0][1:3] != primary_method))
    selected = list(dict.fromkeys(key for key, _ in ranked))[:MAX_CURVE_GROUPS]
    is_varying = [len(set(values)) > 1 for values in zip(*selected, strict=True)]
    curves = {}
    for key in dict.fromkeys(key for key, _ in entries if key in selected):
        name = " / ".join(filter(None, compress(key, is_varying)))
        curves[name] = [log.epochs for run_key, log in ranked if run_key == key][:MAX_CURVES_PER_GROUP]
    title = "Learning curves, on the augmented training batches"
    if (curve_count := sum(map(len, curves.values()))) < len(runs):
        title += f"; {curve_count} of {len(runs)} training runs"
    section.add_figure("learning", title, model_plots.plot_learning_curves(curves))


def add_details(section: Section, group: PrimaryRunGroup, scores_directory: Path) -> None:
    """Add the detailed tables and figures of `group` to `section`. `scores_directory` is its first seed's artifact."""
    run, name = group.first_run, group.name
    run_name = f"{name}, seed {run.seed}" if run.objective else name
    section.start_part(f"Details: {name}")
    views = summary.compute_accuracy_by_view(group.predictions, len(group.runs))
    section.add_tables(f"{run.train_set}-views", views, tables.build_view_tables(views, name))
    image = model_plots.plot_confusion_matrices(group.predictions, group.classes)
    section.add_figure(f"{run.train_set}-confusion", f"Confusion matrix, in percent of each true class: {name}", image)
    title = f"Reliability diagram: {name}. Points below the diagonal are overconfident"
    section.add_figure(f"{run.train_set}-reliability", title, model_plots.plot_reliability(group.predictions))
    if run.detectors:
        image = model_plots.plot_score_distributions(run)
        section.add_figure(f"{run.train_set}-scores", f"OOD scores and ROC curves: {run_name}", image)
    for test_set in group.predictions:
        if (path := scores_directory / explanations.ERRORS_FILE_PATTERN.format(test_set=test_set)).exists():
            title = f"Explanations of the most confident errors on {test_set}: {run_name}"
            image = draw_explanations(explanations.Explanations.load(path))
            section.add_figure(f"{run.train_set}-errors", title, image, has_heatmaps=True)
