"""Assigns each node a class, and a status that says whether to train on it.

For N nodes and C classes, `weights` are the N×N edge weights, `probabilities` the network's N×C class probabilities,
and `labels` the N class indices, with −1 for an unlabelled node.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from saraug.learning.unlabelled.propagation import SEQUENCE_ABSORPTION, AbsorbingRandomWalk, weaken_boundary_edges

STATUSES = PROPOSED, UNSURE, UNKNOWN, LABELLED = "proposed", "unsure", "unknown", "labelled"
# A class's probabilities are divided by their PEAK_RANK-th highest, so that a class that the network under-predicts
# keeps its sequence. The divisor's floor, a fraction of the highest peak, prevents an absent class from taking one.
PEAK_RANK, PEAK_FLOOR = 10, 0.55
# A pseudo-label needs these odds over the second class, and this sum of edge weights; with less, it would rest on
# the network alone. Its probability must also exceed the uniform one by MIN_MARGIN.
MIN_ODDS, MIN_DEGREE, MIN_MARGIN = 1.1, 0.5, 0.12
# An unknown-class sequence scores this many standard deviations below the best sequence of its predicted class.
# The second value applies if labels confirm that best sequence.
OOD_DEVIATIONS, CONFIRMED_DEVIATIONS = 1.6, 0.6
# Its size is at least this fraction of the rest of the class, and it is connected by edges above this weight.
MIN_OOD_FRACTION, MIN_OOD_EDGE_WEIGHT = 0.5, 0.01


@dataclass(frozen=True)
class LabelAssignment:
    """One value per node in each array."""

    classes: np.ndarray
    confidences: np.ndarray
    statuses: np.ndarray
    # In 0..1: the benefit of labelling the node.
    uncertainty: np.ndarray


def assign_by_propagation(
    weights: sparse.csr_array, probabilities: np.ndarray, ood_scores: np.ndarray, labels: np.ndarray
) -> LabelAssignment:
    """Propagate `labels` and `probabilities` over `weights`, and mark unknown classes by the N `ood_scores`.

    The probabilities and scores of labelled nodes are ignored.
    """
    is_labelled = labels >= 0
    probabilities = np.where(is_labelled[:, None], np.eye(probabilities.shape[1])[labels], probabilities)
    weights = weaken_boundary_edges(weights, probabilities, is_labelled)
    walk = AbsorbingRandomWalk(weights, SEQUENCE_ABSORPTION, is_labelled)
    propagated = walk.propagate_values(np.column_stack([probabilities, is_labelled]))
    posteriors, is_unreached = propagated[:, :-1], propagated[:, -1] < 0.5
    peaks = np.sort(posteriors[~is_labelled], 0)[-PEAK_RANK:][0]
    normalized = posteriors / np.maximum(peaks, PEAK_FLOOR * peaks.max())
    classes, (second, best) = normalized.argmax(1), np.sort(normalized, 1)[:, -2:].T
    margins = posteriors[np.arange(len(posteriors)), classes] - 1 / posteriors.shape[1]
    is_confident = (best > MIN_ODDS * second) & (margins > MIN_MARGIN) & (weights.sum(1) > MIN_DEGREE)
    is_ood = _detect_ood_sequences(weights, ood_scores, classes, ~is_labelled, is_unreached)
    statuses = np.select([is_labelled, is_ood, is_confident], [LABELLED, UNKNOWN, PROPOSED], UNSURE)
    confidences = (best / (best + second)).clip(0.5, 1)
    local_classes = AbsorbingRandomWalk(weights, 1, is_labelled).propagate_values(probabilities).argmax(1)
    uncertainty = np.where(statuses == PROPOSED, np.maximum(2 * (1 - confidences), 0.5 * (local_classes != classes)), 1)
    return LabelAssignment(classes, confidences, statuses, uncertainty)


def assign_by_prediction(probabilities: np.ndarray, labels: np.ndarray, self_training: bool) -> LabelAssignment:
    """Assign classes from `labels` and `probabilities` alone.

    With `self_training`, the more confident half of each class is proposed; otherwise no node is.
    """
    is_labelled, ranked, is_confident = labels >= 0, np.sort(probabilities, 1), np.zeros(len(labels), bool)
    classes, confidences = np.where(is_labelled, labels, probabilities.argmax(1)), ranked[:, -1] / ranked[:, -2:].sum(1)
    for in_class in (classes == class_index for class_index in np.unique(classes) if self_training):
        is_confident[in_class] = confidences[in_class] >= np.median(confidences[in_class])
    statuses = np.select([is_labelled, is_confident], [LABELLED, PROPOSED], UNSURE)
    return LabelAssignment(classes, np.where(is_labelled, 1, confidences), statuses, 2 * (1 - confidences))


def cross_validate_propagation(weights: sparse.csr_array, labels: np.ndarray) -> tuple[float, int]:
    """Return the five-fold error rate of propagating `labels` over `weights`, and the number of nodes tested.

    A held-out node is tested only if most of its walks are absorbed at other labelled nodes.
    """
    is_labelled, strong_edges = labels >= 0, weights.multiply(weights > 0.5)
    error_count = test_count = 0
    # Sorted by class, so that the folds are stratified and each leaves other labels of the class visible.
    nodes = np.flatnonzero(is_labelled)[labels[is_labelled].argsort(stable=True)]
    nodes = nodes[np.bincount(labels[nodes], minlength=1)[labels[nodes]] > 1]
    for held_out in (nodes[fold::5] for fold in range(min(5, len(nodes)))):
        is_visible = is_labelled & ~np.isin(np.arange(len(labels)), held_out)
        walk = AbsorbingRandomWalk(strong_edges, SEQUENCE_ABSORPTION, is_visible)
        posteriors = walk.propagate_values(np.eye(labels.max() + 1)[labels] * is_visible[:, None])[held_out]
        is_error = (posteriors.argmax(1) != labels[held_out])[posteriors.sum(1) > 0.5]
        error_count, test_count = error_count + is_error.sum(), test_count + len(is_error)
    return error_count / max(test_count, 1), test_count


def _detect_ood_sequences(
    weights: sparse.csr_array, scores: np.ndarray, classes: np.ndarray, unlabelled: np.ndarray, unreached: np.ndarray
) -> np.ndarray:
    """Mark the long sequences that no label reaches, and whose `scores` are below another's of the same class.

    `unlabelled` and `unreached` are boolean masks of the nodes.
    """
    walk = AbsorbingRandomWalk(weights, SEQUENCE_ABSORPTION, np.zeros_like(unlabelled))
    score_sums, weight_sums = walk.propagate_values(np.column_stack([scores * unlabelled, unlabelled])).T
    smoothed, is_low = score_sums / np.maximum(weight_sums, 1e-12), np.zeros(len(scores), bool)
    # The median absolute deviation, scaled to a standard deviation.
    deviation = 1.48 * np.median(np.abs(scores - smoothed)[unlabelled])
    for in_class in (unlabelled & (classes == class_index) for class_index in np.unique(classes[unlabelled])):
        margin = deviation * (CONFIRMED_DEVIATIONS if np.sum(in_class & ~unreached) >= PEAK_RANK else OOD_DEVIATIONS)
        is_low[in_class] = smoothed[in_class] < np.quantile(smoothed[in_class], 0.85) - margin - 1e-9
    candidates = np.flatnonzero(is_low & unreached)
    components = connected_components(weights[candidates][:, candidates] > MIN_OOD_EDGE_WEIGHT)[1]
    class_sizes = np.bincount(np.delete(classes, candidates), minlength=classes.max() + 1)
    is_long = np.bincount(components)[components] >= MIN_OOD_FRACTION * class_sizes[classes[candidates]]
    return np.isin(np.arange(len(scores)), candidates[is_long])
