"""The report's findings, caveats, tables and plots, from synthetic scores with known metric values."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import build_in_process, create_small_config
from PIL import Image
from saraug.evaluation.comparisons import compare_conditions
from saraug.evaluation.runs import ScoredRun, build_metrics_table, compute_metric_rows, get_sweep_keys, index_clusters
from saraug.planning.plan import Plan
from saraug.planning.report import format_config
from saraug.report import canvas, model_plots, plots, summary, tables
from saraug.report.caveats import list_caveats
from saraug.report.findings import MetricTables, list_findings
from saraug.report.run_group import PrimaryRunGroup
from saraug.report.text_tables import format_latex
from saraug.settings.config import CONFIG_DIRECTORY, Config, load_config, read_yaml

CHIP_COUNT = 400


def make_runs(train_set, *accuracies, confidence=None, **labels):
    """Return a run per accuracy (percent). Errors are spread evenly over two classes and twenty clusters."""
    runs, indices = [], np.arange(CHIP_COUNT)
    true_labels = np.array(["a", "b"])[indices % 2]
    for seed, accuracy in enumerate(accuracies):
        predicted = np.where(indices < CHIP_COUNT * accuracy / 100, true_labels, true_labels[::-1])
        scores = pd.DataFrame({"set": "test/t", "source": indices, "block": indices % 20, "label": true_labels})
        scores = scores.assign(predicted=predicted, confidence=(confidence or accuracy) / 100, p_a=0, p_b=0)
        runs.append(ScoredRun("smpl", "lsm", train_set, seed, [], [], scores, **labels))
    return runs


def tabulate_metrics(runs):
    return build_metrics_table([row for run in runs for row in compute_metric_rows(run)])


def describe_runs(runs, train_set, controls=None, non_converged_runs=(), probe_sets=()):
    """Return the findings as one string, and the list of caveats."""
    cluster_count = index_clusters(runs)
    rows = [row for run in runs for row in compute_metric_rows(run, cluster_count)]
    metrics = build_metrics_table(rows)
    table, sweep_keys = summary.aggregate_seeds(metrics), get_sweep_keys(metrics)
    results = MetricTables(table, table, compare_conditions(rows, controls or {}, sweep_keys), sweep_keys, "")
    primary, *probes = PrimaryRunGroup.select_groups(runs, [train_set, *probe_sets])
    return " ".join(list_findings(results, primary)), list_caveats(results, primary, non_converged_runs, probes, None)


def test_significant_gain_is_reported_without_caveats():
    runs = make_runs("plain", 60, 70, 65) + make_runs("aug", 80, 90, 85)
    findings, caveats = describe_runs(runs, "aug", {"aug": ["plain"]})
    assert "accuracy of 85.0% on the test set `t` (400 chips, 3 seeds)" in findings and caveats == []
    assert "Training on `aug` is better than `plain` (+20.0 points; 95% interval +20.0 to +20.0)" in findings


def test_equal_or_better_control_adds_a_caveat():
    runs = make_runs("aug", 80, 90, 85) + make_runs("equal", 85, 85, 85) + make_runs("strong", 90, 100, 95)
    findings, caveats = describe_runs(runs, "aug", {"aug": ["equal", "strong"]})
    assert "is not clearly different from `equal`" in findings and "is worse than `strong`" in findings
    assert caveats == [
        "The control `strong` outperforms `aug` (95.0% versus 85.0%).",
        "The control `equal` performs at least as well as `aug` (85.0% versus 85.0%).",
    ]


def test_single_seed_gets_no_verdict():
    findings, caveats = describe_runs(make_runs("plain", 60) + make_runs("aug", 95), "aug", {"aug": ["plain"]})
    assert "leads `plain` by 35.0 points on one seed" in findings and "better" not in findings
    assert len(caveats) == 1 and caveats[0].startswith("One seed cannot separate")


def test_non_convergence_chance_accuracy_overconfidence_and_probe_accuracy_add_caveats():
    runs = make_runs("plain", 50, 55, confidence=90) + make_runs("background", 80, 80)
    _, caveats = describe_runs(runs, "plain", non_converged_runs=runs[:1], probe_sets=["background"])
    for fragment in (
        "did not converge",
        "`plain` (smpl, lsm, seed 0)",
        "chance level of 50.0%",
        "mean confidence 90%",
        "still 80.0%",
    ):
        assert fragment in " ".join(caveats)


def test_sweep_is_pivoted_and_its_extremes_are_reported():
    runs = [
        run
        for crop_px in (40, 50, 60)
        for epochs in (10, 20)
        for run in make_runs("s", crop_px + epochs, crop_px + epochs, swept={"crop_px": crop_px, "epochs": epochs})
    ]
    [table] = tables.build_metric_tables(tables.format_cells(summary.aggregate_seeds(tabulate_metrics(runs))))
    assert table.flat_header == ["crop_px", "epochs: 10", "epochs: 20"]
    assert table.rows[1] == ["50", "60.0 ± 0.00", "70.0 ± 0.00"]
    assert "from 50.0% (crop_px = 40, epochs = 10) to 80.0% (crop_px = 60, epochs = 20)" in describe_runs(runs, "s")[0]


def test_only_transductive_results_get_a_dagger():
    runs = make_runs("plain", 60) + make_runs("adapted", 90, transductive=True)
    metrics = tabulate_metrics(runs)
    [table] = tables.build_metric_tables(tables.format_cells(summary.aggregate_seeds(metrics)))
    assert list(metrics.transductive) == [False, True] and table.header[1:] == ["plain", "adapted†"]
    assert any("transductive" in caveat for caveat in describe_runs(runs, "adapted")[1])


@pytest.mark.parametrize(
    ("name", "expected_shapes", "expected_row"),
    [
        (
            "table3",
            [(6, 8)],
            "lsm & smpl & 60.3 & 61.3 $\\pm$ 3.37 & 96.6 & 97.6 $\\pm$ 0.63 & 96.6 & 97.6 $\\pm$ 0.29",
        ),
        ("table4", [(4, 9)], "smpl & 97.1 & 98.1 $\\pm$ 0.72 & 37.6 & 38.6 $\\pm$ 1.17 & 90.5"),
        ("table6", [(12, 6)], "0.05 & resnet18 & 95.9 & 96.9 $\\pm$ 1.02 & 97.1 & 98.1 $\\pm$ 1.00"),
        ("table7", [(4, 8)] * 2, "original & transfer & 82.0 & 83.0 $\\pm$ 5.88 & 94.1 & 95.1 $\\pm$ 1.95 & 90.4"),
    ],
)
def test_tables_use_the_published_layout_and_include_published_values(name, expected_shapes, expected_row):
    """The measured values are one point below the published values, and are in reverse order."""
    published = read_yaml(CONFIG_DIRECTORY / "published.yaml")[name]
    rows = [dict(zip(published["columns"], row, strict=False)) | {"value": row[-2] - 1} for row in published["rows"]]
    merged = summary.merge_published(summary.aggregate_seeds(build_metrics_table(rows[::-1])), published)
    actual, covers_all = tables.build_published_tables(tables.format_cells(merged), published, "paper")
    assert covers_all and [(len(table.rows), len(table.header)) for table in actual] == expected_shapes
    assert expected_row in format_latex(actual[0], "")


def test_single_bar_is_labelled_with_its_test_set(monkeypatch):
    monkeypatch.setattr(canvas, "render_figure", lambda axes: axes[0, 0])
    axis = plots.plot_metrics(tabulate_metrics(make_runs("train", 75)), ["train_set", "test_set"], ["model"])
    assert ([label.get_text() for label in axis.get_xticklabels()], axis.get_xlabel()) == (["t"], "test set")
    assert [bar.get_height() for bar in axis.patches] == [75]


def test_calibration_error_weights_bins_by_chip_count():
    chips = pd.DataFrame({"confidence": [1.0] * 6 + [0.55] * 2, "correct": [True] * 3 + [False] * 3 + [True, False]})
    error = model_plots.compute_calibration_error(model_plots.compute_reliability_bins(chips))
    assert error == pytest.approx((6 * 50 + 2 * 5) / 8)


def test_long_labels_are_not_clipped_at_the_figure_border():
    runs = [replace(run, model="m" * size) for size in (3, 90) for name in "wxyz" for run in make_runs(name * 70, 70)]
    pixels = np.asarray(plots.plot_metrics(tabulate_metrics(runs), ["train_set"], ["model"]).convert("L"))
    assert min(edge.min() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])) == 255


@pytest.mark.parametrize("preset", ["demo", "subset"])
def test_reported_config_round_trips_through_yaml(preset):
    config = load_config({"preset": preset})
    assert Config.validate_config(yaml.safe_load(yaml.safe_dump(format_config(config)))) == config


def test_custom_experiment_report_has_a_title_and_starts_with_the_accuracy(simulated, tmp_path):
    plan = Plan(create_small_config(simulated, tmp_path, sweep={"epochs": [1, 2]}))
    html = (build_in_process(plan.plan_report(["study"])) / "public" / "report.html").read_text()
    results_directory = plan.plan_experiment("study").path
    first_accuracy, second_accuracy = pd.read_csv(results_directory / "public" / "metrics" / "study.csv").value
    assert "<h1>Target recognition on mstar_raw</h1>" in html and "select:" in html
    assert html.index(f"an accuracy of {first_accuracy:.1f}%") < html.index("<table>")
    assert re.search(
        rf"{first_accuracy:.1f} +{second_accuracy:.1f}\n$", (results_directory / "summary.txt").read_text()
    )
    section = json.loads((results_directory / "section.json").read_text())
    figure_files = [figure["file"] for part in section["parts"] for figure in part["figures"]]
    for name in ("accuracy-by-epochs", "learning", "plain-reliability"):
        assert f"public/figures/study-{name}.png" in figure_files
    assert all(Image.open(results_directory / file).width > 500 for file in figure_files)
