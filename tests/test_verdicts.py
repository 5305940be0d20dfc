"""Confidence intervals and verdicts, checked against the bootstrap, the paired t-test and simulated experiments."""

import numpy as np
import pandas as pd
import pytest
from helpers import create_small_config
from saraug.errors import InputError
from saraug.evaluation.clusters import assign_clusters
from saraug.evaluation.comparisons import compare_conditions
from saraug.evaluation.intervals import (
    BETTER,
    ONE_SEED,
    UNCLEAR,
    WORSE,
    MetricEstimate,
    compute_paired_difference,
    estimate_auroc,
    estimate_mean,
)
from saraug.planning.controls import select_controls
from saraug.planning.plan import Plan
from saraug.settings.config import load_config
from scipy import stats
from sklearn.metrics import roc_auc_score

CLUSTER_COUNT, CLUSTER_SIZE = 36, 12
# Each chip's cluster index.
CLUSTERS = np.arange(CLUSTER_COUNT).repeat(CLUSTER_SIZE)


def simulate_comparison(generator, seed_count, seed_sd, gain=0.0):
    """Both sides have the same cluster effects. Each training run adds a global and a per-cluster random effect."""
    cluster_effects = generator.normal(1, 0.7, CLUSTER_COUNT)
    sides = []
    for mean_margins in (cluster_effects + generator.normal(gain, 0, CLUSTER_COUNT), cluster_effects):
        margins = mean_margins + generator.normal(0, seed_sd, (seed_count, 1))
        margins = margins + generator.normal(0, 0.2, (seed_count, CLUSTER_COUNT))
        correct = generator.normal(margins[:, CLUSTERS]) > 0
        sides.append([estimate_mean(run.astype(float), CLUSTERS, CLUSTER_COUNT) for run in correct])
    return compute_paired_difference(*sides)


def make_exact_estimate(value):
    """Return an estimate with no sampling variance over chips."""
    return MetricEstimate(value, np.zeros(9), 9)


@pytest.mark.parametrize("seed_count", [2, 3, 10])
@pytest.mark.parametrize("seed_sd", [0, 0.15, 1])
def test_false_positive_rate_is_at_most_five_percent(seed_count, seed_sd):
    generator = np.random.default_rng(seed_count)
    verdicts = [simulate_comparison(generator, seed_count, seed_sd).verdict for _ in range(400)]
    assert verdicts.count(BETTER) + verdicts.count(WORSE) <= stats.binom.ppf(0.95, 400, 0.05)


def test_clustering_controls_false_positives_from_per_sector_effects():
    generator = np.random.default_rng(0)
    margins = generator.normal(0, 1.5, (300, 2, 1, CLUSTER_COUNT))[..., CLUSTERS]
    correct = (generator.normal(margins, size=(300, 2, 5, len(CLUSTERS))) > 0).astype(float)

    def measure_false_positive_rate(clusters):
        pairs = ([[estimate_mean(run, clusters, len(clusters)) for run in side] for side in pair] for pair in correct)
        return np.mean([compute_paired_difference(*pair).verdict != UNCLEAR for pair in pairs])

    assert measure_false_positive_rate(CLUSTERS) <= stats.binom.ppf(0.99, 300, 0.05) / 300
    assert measure_false_positive_rate(np.arange(len(CLUSTERS))) > 0.25


def test_true_gain_is_detected_with_several_seeds_but_not_with_one():
    generator = np.random.default_rng(0)
    verdicts = {count: [simulate_comparison(generator, count, 0.05, 1).verdict for _ in range(100)] for count in (1, 3)}
    assert set(verdicts[1]) == {ONE_SEED} and verdicts[3].count(BETTER) >= 90
    assert simulate_comparison(generator, 5, 0.05, -1).verdict == WORSE
    assert np.isnan(simulate_comparison(generator, 1, 0).low)


def test_seed_term_matches_the_paired_t_interval():
    candidate, control = [80, 86, 83.5], [70, 78, 71]
    actual = compute_paired_difference(*(list(map(make_exact_estimate, side)) for side in (candidate, control)))
    assert (actual.low, actual.high) == pytest.approx(stats.ttest_rel(candidate, control).confidence_interval())


def test_chip_term_matches_the_cluster_bootstrap():
    generator = np.random.default_rng(0)
    is_known = CLUSTERS % 3 > 0
    scores = np.round(generator.normal(is_known + generator.normal(0, 0.6, (2, CLUSTER_COUNT))[:, CLUSTERS]), 1)
    cluster_rows = np.arange(len(CLUSTERS)).reshape(CLUSTER_COUNT, CLUSTER_SIZE)
    resamples = [cluster_rows[generator.integers(CLUSTER_COUNT, size=CLUSTER_COUNT)].ravel() for _ in range(500)]

    def compute_auroc(model_scores, rows):
        known, unknown = model_scores[rows][is_known[rows]], model_scores[rows][~is_known[rows]]
        return 100 * stats.mannwhitneyu(known, unknown, method="asymptotic")[0] / (len(known) * len(unknown))

    clusters = [CLUSTERS[is_known], CLUSTERS[~is_known]]
    candidate, control = (estimate_auroc([side[is_known], side[~is_known]], clusters, CLUSTER_COUNT) for side in scores)
    assert candidate.value == pytest.approx(100 * roc_auc_score(is_known, scores[0]))
    expected = np.std([compute_auroc(scores[0], rows) - compute_auroc(scores[1], rows) for rows in resamples])
    assert np.linalg.norm(candidate.cluster_influences - control.cluster_influences) == pytest.approx(expected, rel=0.1)

    correct = (scores > 0.5).astype(float)
    candidate, control = (estimate_mean(side, CLUSTERS, CLUSTER_COUNT) for side in correct)
    expected = np.std([100 * (correct[0, rows].mean() - correct[1, rows].mean()) for rows in resamples])
    assert np.linalg.norm(candidate.cluster_influences - control.cluster_influences) == pytest.approx(expected, rel=0.1)


def test_single_cluster_gives_no_clear_difference():
    sides = ([estimate_mean(np.full(50, accuracy), np.zeros(50, int), 1)] * 3 for accuracy in (1.0, 0.0))
    assert compute_paired_difference(*sides).verdict == UNCLEAR


def test_clusters_follow_azimuth_sectors_or_kmeans_and_group_duplicates():
    table = pd.DataFrame({"label": list("aaaab"), "azimuth": [1, 29, 31, 361, 1], "source": list("vwwxy")})
    assert list(assign_clusters(table, np.zeros((5, 4)))) == ["a/0", "a/0", "a/0", "a/0", "b/0"]
    assert list(assign_clusters(table.assign(source=list("uvwxy")), np.zeros((5, 4))))[1:3] == ["a/0", "a/1"]
    generator = np.random.default_rng(0)
    image_indices = generator.permutation(np.arange(40).repeat(5))
    thumbnails = generator.random((40, 144))[image_indices]
    table = pd.DataFrame({"label": "a", "azimuth": np.nan, "source": np.arange(200).astype(str)})
    clusters = pd.Series(assign_clusters(table, thumbnails))
    assert (clusters.groupby(image_indices).nunique() == 1).all() and 6 <= clusters.nunique() <= 12


def make_rows(values, **labels):
    labels = {"metric": "accuracy", "model": "m", "objective": "ce", "train_set": "a", "test_set": "t"} | labels
    return [labels | {"seed": seed, "estimate": make_exact_estimate(value)} for seed, value in enumerate(values)]


def test_comparison_fixes_other_factors_and_uses_common_seeds_and_holdouts():
    rows = make_rows([50, 52, 90], holdout="x") + make_rows([70, 72, 90], holdout="y")
    rows += make_rows([0, 0, 0], holdout="z")
    for crop_px, gain in ((48, 10), (64, 20)):
        for holdout, baseline in (("x", 50), ("y", 70)):
            rows += make_rows([baseline + gain, baseline + gain + 2], train_set="b", holdout=holdout, crop_px=crop_px)
    rows += make_rows([1, 1], train_set="b", test_set="other", holdout="x", crop_px=48)
    comparisons = compare_conditions(rows, {"b": ["a"]}, ["crop_px"])
    assert comparisons[["candidate", "control", "swept", "seeds", "difference", "verdict"]].to_numpy().tolist() == [
        ["b", "a", "crop_px = 48", 2, 10, BETTER],
        ["b", "a", "crop_px = 64", 2, 20, BETTER],
        ["crop_px = 64", "crop_px = 48", "crop_px = 64", 2, 10, BETTER],
    ]


def test_paper_preset_defines_controls_for_each_augmentation():
    experiments = load_config({"preset": "paper"}).experiments
    controls = {name: select_controls(experiment, name) for name, experiment in experiments.items()}
    assert controls["pose"] == {"aug1": ["measured"], "aug2": ["measured", "measured_long", "shifts", "rotation"]}
    assert controls["clutter"]["transfer_x2"] == ["original", "transfer_long"]
    assert "background" not in controls["clutter"]
    for k in ("k0", "k0.05", "k0.1"):
        assert controls["contrast"][f"contrast_{k}"] == [f"original_{k}", f"original_long_{k}"]


def test_misspelled_control_or_plot_axis_raises_during_planning(simulated, tmp_path):
    config = create_small_config(
        simulated, tmp_path, train_sets={"plain": "train", "other": "train"}, controls={"other": "plian"}
    )
    with pytest.raises(InputError, match="controls: 'plian'.*Did you mean 'plain'"):
        Plan(config).plan_experiment("study")
    config = create_small_config(simulated, tmp_path, sweep={"epochs": [1, 2]}, plots={"custom": {"x": "epoch"}})
    with pytest.raises(InputError, match="plots.custom: 'epoch'.*Did you mean 'epochs'"):
        Plan(config).plan_experiment("study")
