"""A paired 95% confidence interval for a difference, over clusters of test chips and over seeds.

Accuracy and AUROC are means over chips, so the limit of the cluster bootstrap's variance has a closed form: the sum of
the squared cluster influences. The seed term is the variance of the per-seed differences. Each term gets the Student's
t quantile for its own degrees of freedom (Banerjee's interval). Pooled degrees of freedom would make the interval too
narrow with two or three seeds, which often agree by chance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

BETTER, WORSE, UNCLEAR, ONE_SEED = "better", "worse", "no clear difference", "one seed: cannot tell"


@dataclass(frozen=True)
class MetricEstimate:
    """One model's metric value in percent, with the terms of its sampling variance."""

    value: float
    # Per cluster, its chips' contribution to the deviation of `value`, in percentage points. They sum to zero.
    cluster_influences: np.ndarray
    # The effective number of clusters, which is lower when their sizes are unequal.
    cluster_count: float


@dataclass(frozen=True)
class PairedDifference:
    """The result of one comparison, in percent. The field names are columns of the comparisons CSV file."""

    seeds: int
    # The effective number of clusters.
    blocks: float
    mean: float
    control_mean: float
    difference: float
    # NaN with one seed, from which the variance between training runs cannot be estimated.
    low: float
    high: float
    # The interval over test chips only, with the trained models held fixed.
    chips_low: float
    chips_high: float
    verdict: str


def estimate_mean(values: np.ndarray, clusters: np.ndarray, cluster_count: int) -> MetricEstimate:
    """Estimate the mean of per-chip `values` in 0..1. `clusters` has each chip's index, below `cluster_count`."""
    sizes = np.bincount(clusters)
    influences = np.bincount(clusters, values - values.mean(), cluster_count) * 100 / len(values)
    return MetricEstimate(100 * float(values.mean()), influences, len(values) ** 2 / float(sizes @ sizes))


def estimate_auroc(scores: Sequence[np.ndarray], clusters: Sequence[np.ndarray], cluster_count: int) -> MetricEstimate:
    """Estimate the AUROC. `scores` and `clusters` each hold two per-chip arrays: in-distribution, then OOD.

    A chip's value is the fraction of the opposite set that it is ranked correctly against.
    """
    id_scores, ood_scores = scores
    known = estimate_mean(_compute_fraction_below(id_scores, ood_scores), clusters[0], cluster_count)
    unknown = estimate_mean(1 - _compute_fraction_below(ood_scores, id_scores), clusters[1], cluster_count)
    influences = known.cluster_influences + unknown.cluster_influences
    return MetricEstimate(known.value, influences, min(known.cluster_count, unknown.cluster_count))


def _compute_fraction_below(scores: np.ndarray, reference: np.ndarray) -> np.ndarray:
    reference = np.sort(reference)
    return (reference.searchsorted(scores, "left") + reference.searchsorted(scores, "right")) / (2 * len(reference))


def average_estimates(estimates: Sequence[MetricEstimate]) -> MetricEstimate:
    """Return the mean of `estimates` that use the same cluster indices, with the smallest of their cluster counts."""
    value = float(np.mean([estimate.value for estimate in estimates]))
    influences = np.mean([estimate.cluster_influences for estimate in estimates], 0)
    return MetricEstimate(value, influences, min(estimate.cluster_count for estimate in estimates))


def compute_paired_difference(candidates: list[MetricEstimate], controls: list[MetricEstimate]) -> PairedDifference:
    """Compare `candidates` with `controls`. Each holds one estimate per seed, in the same seed order."""
    candidate, control = average_estimates(candidates), average_estimates(controls)
    seed_count, cluster_count = len(candidates), min(candidate.cluster_count, control.cluster_count)
    difference, influences = candidate.value - control.value, candidate.cluster_influences - control.cluster_influences
    # Half-widths of the interval's two terms.
    chip_margin, seed_margin = np.inf, np.nan
    if cluster_count >= 1.5:
        variance = influences @ influences * cluster_count / (cluster_count - 1)
        chip_margin = get_t_quantile(cluster_count) * np.sqrt(variance)
    if seed_count > 1:
        seed_differences = [first.value - second.value for first, second in zip(candidates, controls, strict=True)]
        seed_margin = get_t_quantile(seed_count) * np.std(seed_differences, ddof=1) / np.sqrt(seed_count)
    margin = np.sqrt(chip_margin**2 + seed_margin**2)
    low, high, chips_low, chips_high = (difference + np.r_[-margin, margin, -chip_margin, chip_margin]).clip(-100, 100)
    verdict = ONE_SEED if seed_count == 1 else BETTER if low > 0 else WORSE if high < 0 else UNCLEAR
    return PairedDifference(
        seed_count, cluster_count, candidate.value, control.value, difference, low, high, chips_low, chips_high, verdict
    )


def get_t_quantile(sample_count: float) -> float:
    """Return the factor from the standard error of `sample_count` samples to the half-width of a 95% interval."""
    from scipy.special import stdtrit  # slow to import, and a single training run does not need it

    return float(stdtrit(sample_count - 1, 0.975))
