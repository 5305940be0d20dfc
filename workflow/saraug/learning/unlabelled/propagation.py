"""Label propagation, as a random walk that is absorbed at labelled nodes, and at a low rate at any other node."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.preprocessing import normalize

# Absorption rates, relative to edges of weight 1: within a few views, within a whole sequence, and at a label.
LOCAL_ABSORPTION, SEQUENCE_ABSORPTION, LABEL_ABSORPTION = 0.1, 1e-4, 1e3
# Weaker edges do not affect the result, and would cause fill-in of the LU factors.
MIN_EDGE_WEIGHT = 1e-7
# An edge's log-odds fall by this much if its endpoints' class probabilities are orthogonal.
DISAGREEMENT_PENALTY = 3


class AbsorbingRandomWalk:
    """Solves (D − W + E) F = E V, for the N×N edge `weights` W, degrees D, absorption rates E and node values V.

    E is LABEL_ABSORPTION where the boolean `is_labelled` is true, and `absorption_rate` elsewhere.
    """

    def __init__(self, weights: sparse.csr_array, absorption_rate: float, is_labelled: np.ndarray) -> None:
        weights = weights.multiply(weights > MIN_EDGE_WEIGHT)
        self.absorption_rates = np.where(is_labelled, LABEL_ABSORPTION, absorption_rate)
        system = (sparse.diags_array(weights.sum(1) + self.absorption_rates) - weights).tocsc()
        self._factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})

    def propagate_values(self, values: np.ndarray) -> np.ndarray:
        """Return, for each start node, the expected row of the N×C `values` at the node that absorbs the walk."""
        return self._factors.solve(self.absorption_rates[:, None] * values)

    def compute_hitting_probabilities(self, nodes: np.ndarray) -> np.ndarray:
        """Return N×K probabilities that a walk from each node visits each of the K `nodes`."""
        visits = self._factors.solve(np.equal.outer(np.arange(len(self.absorption_rates)), nodes).astype(float))
        return visits / visits[nodes, np.arange(len(nodes))]


def weaken_boundary_edges(
    weights: sparse.csr_array, probabilities: np.ndarray, is_labelled: np.ndarray
) -> sparse.csr_array:
    """Reduce the N×N `weights` between nodes whose locally averaged N×C class `probabilities` disagree.

    The sequences of two vehicles touch where they look similar, and the predictions on either side separate them.
    `is_labelled` marks the absorbing nodes.
    """
    local = AbsorbingRandomWalk(weights, LOCAL_ABSORPTION, is_labelled).propagate_values(probabilities)
    local, edges = normalize(local - local.min(1, keepdims=True)), weights.tocoo()
    penalized = edges.data * np.exp(DISAGREEMENT_PENALTY * ((local[edges.row] * local[edges.col]).sum(1) - 1))
    return sparse.csr_array((penalized / (penalized + 1 - edges.data + 1e-9), edges.coords), edges.shape)
