"""Bar and point plots of metrics."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from PIL.Image import Image

from saraug.report import canvas
from saraug.report.formatting import MEASUREMENT_COLUMN_NAMES, get_column_name, truncate_middle

# In inches. A narrower bar has no space for its value.
MAX_AXES_WIDTH, MIN_ANNOTATED_BAR_WIDTH = 9.5, 0.27
AXIS_NAMES = {"auroc": "AUROC", "tnr95": "TNR95", "iou": "IoU"}


def plot_metrics(metrics: pd.DataFrame, x: list[str], hue: list[str], use_points: bool = False) -> Image:
    """Plot a panel per metric in `metrics`. Each bar, or point if `use_points`, is a mean, and its whisker the range.

    The columns `x` define the ticks and the columns `hue` the colours. Constant columns are omitted from the labels,
    except that the last of `x` is used if none varies.
    """
    x = [column for column in x if metrics[column].nunique() > 1] or x[-1:]
    hue = [column for column in hue if metrics[column].nunique() > 1]
    is_numeric = use_points and all(isinstance(value, int | float) for value in metrics[x[0]])
    metrics = metrics.sort_values(x[0], kind="stable") if is_numeric else metrics
    table = metrics[["metric", "value"]].assign(x=_join_values(metrics, x), hue=_join_values(metrics, hue))
    categories, series, metric_names = (list(table[column].unique()) for column in ("x", "hue", "metric"))
    # A category reserves space only for the series that occur in it.
    series_at = table.groupby("x").hue.unique().map(list)
    max_series, tick_count = max(map(len, series_at)), len(categories)
    ticks = [truncate_middle(name).replace(" → ", "\n→ " if tick_count <= 8 else " → ") for name in categories]
    label_width = min(MAX_AXES_WIDTH / tick_count, canvas.measure_width_inches(ticks) + 0.12)
    category_width = max(0.5 if use_points else 0.25 + 0.34 * max_series, label_width)
    width, step = min(MAX_AXES_WIDTH, max(1.8, tick_count * category_width)), (0.25 if use_points else 0.8) / max_series
    legend = [*map(truncate_middle, series), _join_column_names(hue, metric_names[0])] if hue else []
    panel_count = len(metric_names)
    shape = (1, panel_count) if panel_count * (width + 0.85) <= MAX_AXES_WIDTH + 2 else (panel_count, 1)
    axes = canvas.create_axes_grid(shape, (width, 2.1), **canvas.compute_tick_margins(ticks, width), legend=legend)
    handles, annotate = {}, step * width / tick_count >= MIN_ANNOTATED_BAR_WIDTH
    for axis, metric in zip(axes.flat, metric_names, strict=True):
        rows = table[table.metric == metric]
        for name, series_rows in rows.groupby("hue", sort=False):
            values = series_rows.groupby("x").value.agg(["mean", "min", "max"])
            offsets = [series_at[key].index(name) - (len(series_at[key]) - 1) / 2 for key in values.index]
            values = values.set_axis(values.index.map(categories.index) + step * np.array(offsets)).sort_index()
            colour = canvas.get_colour(series.index(name))
            if use_points:
                handles[name] = _draw_points(axis, values, colour, is_numeric)
            else:
                handles[name] = _draw_bars(axis, values, colour, step, annotate)
        canvas.set_tick_labels(axis, ticks, width)
        y_label = f"{AXIS_NAMES.get(metric, metric.replace('_', ' '))}, %"
        axis.set(xlabel=_join_column_names(x, metric), ylabel=y_label, xlim=(-0.6, tick_count - 0.4))
        if not use_points:
            autoscale = metric in MEASUREMENT_COLUMN_NAMES and rows.value.max() < 50
            axis.set(**{"ymargin": 0.15} if autoscale else {"ylim": (0, 104), "yticks": range(0, 101, 25)})
        axis.grid(axis="y")
    if hue:
        canvas.add_legend(axes, [handles[name] for name in series], legend[:-1], title=legend[-1])
    return canvas.render_figure(axes)


def _draw_bars(axis: Axes, values: pd.DataFrame, colour: Any, width: float, annotate: bool) -> Any:
    """Draw `values`, which has the columns mean, min and max and is indexed by x position."""
    if (values["min"] < values["max"]).any():
        axis.vlines(values.index, values["min"], values["max"], "k", linewidth=0.8)
    for position, mean, _, maximum in values.itertuples() if annotate else ():
        axis.text(position, maximum + 1, f"{mean:.1f}".replace("100.0", "100"), ha="center", va="bottom", fontsize=7.5)
    return axis.bar(values.index, values["mean"], width, color=colour)


def _draw_points(axis: Axes, values: pd.DataFrame, colour: Any, is_numeric: bool) -> Any:
    """Connect the points of a numeric axis. On a categorical axis, draw a reference line at the first mean."""
    if not is_numeric:
        axis.axhline(values["mean"].iloc[0], color=colour, linestyle=":", linewidth=0.8)
    errors, style = (
        np.abs([values["mean"] - values["min"], values["max"] - values["mean"]]),
        "o-" if is_numeric else "o",
    )
    return axis.errorbar(values.index, values["mean"], errors, fmt=style, color=colour, elinewidth=0.8)


def _join_values(metrics: pd.DataFrame, columns: list[str]) -> list[str]:
    rows = metrics[columns].to_numpy().tolist()
    return [_get_separator(columns).join(str(value) for value in row if value != "") for row in rows]


def _join_column_names(columns: list[str], metric: str) -> str:
    return _get_separator(columns).join(get_column_name(column, metric) for column in columns)


def _get_separator(columns: list[str]) -> str:
    return " → " if columns == ["train_set", "test_set"] else " / "
