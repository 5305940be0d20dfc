"""Plots of training histories and of per-chip predictions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from PIL.Image import Image

from saraug.evaluation.ood import compute_roc_curve
from saraug.evaluation.runs import ScoredRun
from saraug.formats.vehicles import get_class_key
from saraug.report import canvas
from saraug.report.formatting import truncate_middle

CONFIDENCE_BIN_COUNT, MIN_CHIPS_PER_BIN = 10, 5
MAX_LABELLED_CLASSES, MAX_FIGURE_WIDTH_INCHES = 40, 12


def plot_learning_curves(histories: Mapping[str, Sequence[Sequence[Mapping[str, float]]]]) -> Image:
    """Plot a line per training run. `histories` maps each legend label to its runs' `loss` and `accuracy` by epoch."""
    labels = [truncate_middle(label) for label in histories] if len(histories) > 1 else []
    axes, handles = canvas.create_axes_grid((1, 2), (2.6, 2.1), legend=labels), {}
    for axis, key in zip(axes[0], ("loss", "accuracy"), strict=True):
        for index, runs in enumerate(histories.values()):
            for epochs in runs:
                style = {"color": canvas.get_colour(index), "linewidth": 1.1, "marker": "o" if len(epochs) < 6 else ""}
                [handles[index]] = axis.plot(range(1, len(epochs) + 1), [epoch[key] for epoch in epochs], ms=3, **style)
        axis.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axis.locator_params(axis="y", nbins=5)
        axis.set(xlabel="epoch", ylabel="training loss" if key == "loss" else "training accuracy, %")
    axes[0, 0].set_ylim(0, 1.05 * axes[0, 0].get_ylim()[1])
    axes[0, 1].set(ylim=(0, 102), yticks=range(0, 101, 25))
    if labels:
        canvas.add_legend(axes, list(handles.values()), labels)
    return canvas.render_figure(axes)


def compute_reliability_bins(chips: pd.DataFrame) -> pd.DataFrame:
    """Bin `chips` by confidence. Return each bin's mean `confidence` and `correct` in percent, and its `chip_count`."""
    bins = (chips.confidence * CONFIDENCE_BIN_COUNT).astype(int).clip(upper=CONFIDENCE_BIN_COUNT - 1)
    groups = chips[["confidence", "correct"]].astype(float).groupby(bins)
    return (100 * groups.mean()).assign(chip_count=groups.size())


def compute_calibration_error(bins: pd.DataFrame) -> float:
    """Return the expected calibration error in percentage points, from the `bins` of `compute_reliability_bins`."""
    return float(np.average((bins.confidence - bins.correct).abs(), weights=bins.chip_count))


def plot_reliability(predictions: Mapping[str, pd.DataFrame]) -> Image:
    """Plot accuracy against confidence, with a line per test set in `predictions`.

    A marker's area grows with its bin's fraction of the chips. The line skips bins below `MIN_CHIPS_PER_BIN`.
    """
    bins_by_set = {name: compute_reliability_bins(chips) for name, chips in predictions.items()}
    labels = [f"{truncate_middle(name)}: {compute_calibration_error(bins):.1f}" for name, bins in bins_by_set.items()]
    title = "calibration error, points"
    axes, handles = canvas.create_axes_grid((1, 1), (2.1, 2.1), legend=[*labels, title]), []
    axis = axes[0, 0]
    axis.plot([0, 100], [0, 100], ":", color="grey")
    for index, bins in enumerate(bins_by_set.values()):
        large_bins, colour = bins[bins.chip_count >= MIN_CHIPS_PER_BIN], canvas.get_colour(index)
        handles += axis.plot(large_bins.confidence, large_bins.correct, color=colour, linewidth=1.1)
        areas = 4 + 120 * bins.chip_count / bins.chip_count.sum()
        axis.scatter(bins.confidence, bins.correct, areas, color=colour, clip_on=False)
    axis.set(xlabel="confidence, %", ylabel="accuracy, %", xlim=(0, 100), ylim=(0, 100))
    axis.set(xticks=range(0, 101, 25), yticks=range(0, 101, 25))
    canvas.add_legend(axes, handles, labels, title)
    return canvas.render_figure(axes)


def plot_confusion_matrices(predictions: Mapping[str, pd.DataFrame], classes: Sequence[str]) -> Image:
    """Plot a row-normalized confusion matrix over `classes` for each test set in `predictions`."""
    keys, size = pd.Index([get_class_key(name) for name in classes]), min(10, max(1.8, 0.28 * len(classes)))
    labels = [truncate_middle(name) for name in classes] if len(classes) <= MAX_LABELLED_CLASSES else []
    left = 0.45 + canvas.measure_width_inches(labels)
    bottom = canvas.compute_tick_margins(labels or [""], size)["bottom"]
    column_count = max(1, min(len(predictions), int(MAX_FIGURE_WIDTH_INCHES / (left + size + 0.2))))
    axes = canvas.create_axes_grid((-(-len(predictions) // column_count), column_count), (size, size), left, bottom)
    for axis, (test_set, chips) in zip(axes.flat, predictions.items(), strict=False):
        true, predicted = (keys.get_indexer(names.map(get_class_key)) for names in (chips.label, chips.predicted))
        counts = np.bincount((true * len(keys) + predicted)[true >= 0], minlength=len(keys) ** 2).reshape(len(keys), -1)
        rates = 100 * counts / counts.sum(1, keepdims=True).clip(1)
        axis.imshow(rates, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
        axis.set(xlabel="predicted", ylabel="true", title=test_set)
        if labels:
            for row, column in np.argwhere(rates >= 0.5):
                colour = "w" if rates[row, column] > 60 else "k"
                axis.text(column, row, f"{rates[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=8)
            canvas.set_tick_labels(axis, labels, size)
            axis.set_yticks(range(len(labels)), labels)
    for axis in axes.flat[len(predictions) :]:
        axis.remove()
    return canvas.render_figure(axes)


def plot_score_distributions(run: ScoredRun) -> Image:
    """Plot, for each detector of `run`, peak-normalized score histograms above ROC curves, on its first test set."""
    test_set = run.list_test_sets()[0]
    sets = {"known": run.select_known_chips(test_set), **run.select_ood_sets(test_set)}
    size = min(2, 9.5 / len(run.detectors) - 0.45), 1.2
    axes = canvas.create_axes_grid((2, len(run.detectors)), size, 0.25, legend=list(sets))
    for (histogram_axis, roc_axis), detector in zip(axes.T, run.detectors, strict=True):
        scores = {name: rows[f"score_{detector}"].to_numpy() for name, rows in sets.items()}
        # Distance scores have long tails, which would compress all other values into one bin.
        low, high = np.percentile(np.concatenate(list(scores.values())), [10, 100])
        known_low, known_high = np.percentile(scores["known"], [5, 100])
        low, handles = max(low, known_low - 3 * (known_high - known_low)), []
        for index, values in enumerate(scores.values()):
            counts, edges = np.histogram(values.clip(low, high), 15, (low, max(high, low + 1e-6)))
            handles.append(histogram_axis.stairs(counts / counts.max(), edges, color=canvas.get_colour(index)))
            if index:
                roc_axis.plot(*compute_roc_curve(scores["known"], values), color=canvas.get_colour(index))
        histogram_axis.set(title=detector, xlabel="score", yticks=[])
        histogram_axis.set_xticks([low, high], [f"{low:.3g}", f"{high:.3g}"], fontsize=6.5)
        roc_axis.set(xlabel="false positives", xticks=[0, 1], yticks=[0, 1])
    axes[1, 0].set_ylabel("true positives", labelpad=-8)
    canvas.add_legend(axes, handles, list(sets))
    return canvas.render_figure(axes)
