"""Active learning: selects the chips to label next."""

import numpy as np
from scipy import sparse

from saraug.learning.unlabelled.propagation import AbsorbingRandomWalk

MAX_QUERIES, MAX_CANDIDATES, QUERY_ABSORPTION = 100, 600, 1e-3


def select_active_learning_queries(weights: sparse.csr_array, uncertainty: np.ndarray, known: np.ndarray) -> list[int]:
    """Greedily select nodes to label, each the one whose label would reach the most remaining uncertainty.

    `weights` are the N×N edge weights, and `uncertainty` has N values in 0..1. The boolean mask `known` marks the
    nodes that already have a label.
    """
    uncertainty = np.where(known, 0, uncertainty + 1e-9)
    if not (count := min(MAX_CANDIDATES, int(np.count_nonzero(uncertainty)))):
        return []
    candidates = np.random.default_rng(0).choice(len(known), count, replace=False, p=uncertainty / uncertainty.sum())
    influence = AbsorbingRandomWalk(weights, QUERY_ABSORPTION, known).compute_hitting_probabilities(candidates)
    selected: list[int] = []
    for _ in range(min(MAX_QUERIES, count)):
        gains = uncertainty @ influence
        gains[selected] = -1
        selected.append(int(gains.argmax()))
        uncertainty = uncertainty * (1 - influence[:, selected[-1]])
    return candidates[selected].tolist()
