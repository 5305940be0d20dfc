"""The score that separates accepted chips from rejected ones."""

import math

import numpy as np
from numpy.typing import ArrayLike


def compute_threshold(id_scores: ArrayLike, tpr: float) -> float:
    """Return the highest threshold that at least the fraction `tpr` of the in-distribution `id_scores` reach."""
    scores = np.sort(np.asarray(id_scores, float))
    return float(scores[-math.ceil(round(tpr * scores.size, 9))])
