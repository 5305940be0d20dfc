"""OOD metrics in percent. In-distribution is the positive class, and has the higher scores."""

import numpy as np
from numpy.typing import ArrayLike

from saraug.errors import InputError
from saraug.learning.threshold import compute_threshold


def ood_metrics(id_scores: ArrayLike, ood_scores: ArrayLike) -> dict[str, float]:
    """Return `auroc` and `tnr95` in percent, from in-distribution `id_scores` and `ood_scores` of any shape.

    In the AUROC a tie counts as half. `tnr95` is the true negative rate at the highest threshold that accepts 95% of
    `id_scores`. Raises `InputError` if either array is empty or contains NaN.
    """
    known, unknown = (np.sort(np.asarray(scores, float), axis=None) for scores in (id_scores, ood_scores))
    if not (known.size and unknown.size) or np.isnan(known).any() or np.isnan(unknown).any():
        raise InputError("`id_scores` and `ood_scores` each need at least one score, and no NaN. Check the scores.")
    rank_sum = np.searchsorted(unknown, known, "left").sum() + np.searchsorted(unknown, known, "right").sum()
    return {
        "auroc": float(100 * rank_sum / (2 * known.size * unknown.size)),
        "tnr95": float(100 * (unknown < compute_threshold(known, 0.95)).mean()),
    }


def compute_roc_curve(id_scores: np.ndarray, ood_scores: np.ndarray) -> np.ndarray:
    """Return the false and true positive rates in 0..1, with shape (2, thresholds), from two 1-D score arrays."""
    thresholds = np.r_[np.inf, np.unique(np.r_[id_scores, ood_scores])[::-1]]
    return np.array([1 - np.sort(scores).searchsorted(thresholds) / len(scores) for scores in (ood_scores, id_scores)])
