"""The k-NN graph of an unlabelled data set, whose edges join adjacent views of one vehicle.

An azimuth sequence is a path in the graph: the views of one vehicle in order of azimuth.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
import xarray as xr
from scipy import sparse
from scipy.special import expit
from torch import Tensor

from saraug.chips.framing import DEFAULT_CROP_PX, choose_frame
from saraug.errors import InputError, wrap_read_errors
from saraug.learning.tensor_file import read_tensors, write_tensors
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.neighbours import NEIGHBOUR_COUNT, find_nearest_neighbours
from saraug.learning.unlabelled.templates import compute_templates

FORMAT_VERSION, GRAPH_FILE = 1, "graph.safetensors"
MIN_NODE_COUNT = NEIGHBOUR_COUNT + 1
# By neighbour rank: the candidates for edges, and those that give a chip's baseline distance to similar chips.
MAX_EDGES, BASELINE_RANKS, MIN_EDGES = 12, slice(4, 24), 3
# An edge's score is the log ratio of the baseline distance to its length, plus a term for shared neighbours.
# Its weight is a sigmoid of the score.
SHARED_NEIGHBOUR_COUNT, SHARED_NEIGHBOUR_WEIGHT, SIGMOID_MIDPOINT, SIGMOID_SCALE = 6, 0.3, 0.36, 0.025
# Appended chips that are no closer than neighbours of this rank are from another collection. The network is more
# informative for those, so such a chip keeps an edge only to nodes of which it would be one of the two nearest.
DOMAIN_SHIFT_RANK = 8
# Along a sequence, three times the hops reach about three times the nodes.
NEAR_HOPS, FAR_HOPS, MAX_GROWTH_RATIO, SEQUENCE_DEGREES, MAX_START_NODES = 2, 6, 4, (4, 6), 2000
# A small graph limits growth by itself, so the hops must also leave most of it unreached.
MAX_REACHED_FRACTION = 1 / 6
SUBSAMPLING_STRIDES, MIN_SUBSAMPLED_NODES = (1, 2, 4), 250


@dataclass(frozen=True)
class KnnGraph:
    """The K nearest neighbours of each of N nodes."""

    # Both N×K, by descending correlation.
    neighbours: np.ndarray
    correlations: np.ndarray
    # The side of the window that contains the objects.
    window_px: int
    # The number of trailing rows that are chips from outside the data set. They are no node's neighbours.
    appended_count: int = 0

    @classmethod
    def from_dataset(cls, dataset: UnlabelledDataset, graph_source_chips: UnlabelledDataset | None = None) -> Self:
        """Build the graph of `dataset`. It has no edges if there are fewer than MIN_NODE_COUNT nodes.

        As a control, `graph_source_chips` holds the same measurements with other pixels, which are compared instead.
        """
        if len(dataset) < MIN_NODE_COUNT:
            return cls(np.zeros((len(dataset), 0), int), np.zeros((len(dataset), 0)), DEFAULT_CROP_PX)
        crop_window = choose_frame(dataset.chips, dataset.table.assign(label=""))
        window_px = crop_window.window_px or crop_window.crop_px
        templates = _compute_node_templates(graph_source_chips or dataset, window_px)
        if graph_source_chips:
            templates = templates[_match_nodes_by_source(graph_source_chips, dataset)]
        return cls(*find_nearest_neighbours(templates, templates), window_px)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the graph that `save` wrote to `directory`."""
        with wrap_read_errors(directory, "a graph", "Delete it, and run again."):
            groups, header = read_tensors(directory / GRAPH_FILE)
        if (version := header["format_version"]) != FORMAT_VERSION:
            raise InputError(f"{directory} has format version {version}, not {FORMAT_VERSION}. Upgrade saraug.")
        return cls(groups["graph"]["neighbours"].numpy(), groups["graph"]["correlations"].numpy(), header["window_px"])

    def save(self, directory: Path) -> None:
        """Write the graph to GRAPH_FILE in `directory`."""
        groups = {"graph": {name: torch.from_numpy(getattr(self, name)) for name in ("neighbours", "correlations")}}
        write_tensors(directory / GRAPH_FILE, groups, {"format_version": FORMAT_VERSION, "window_px": self.window_px})

    def append_chips(self, blocks: Iterable[xr.Dataset], dataset: UnlabelledDataset) -> Self:
        """Return this graph of `dataset` with a node added for each chip of `blocks`. Existing edges are unchanged."""
        queries = compute_templates(blocks, self.window_px)
        new_rows = find_nearest_neighbours(queries, _compute_node_templates(dataset, self.window_px))
        neighbours, correlations = map(np.vstack, zip((self.neighbours, self.correlations), new_rows, strict=True))
        return replace(self, neighbours=neighbours, correlations=correlations, appended_count=len(queries))

    def compute_edge_weights(self) -> sparse.csr_array:
        """Return symmetric N×N weights in 0..1: the confidence that two chips show the same vehicle."""
        nodes, candidates = np.arange(len(self.neighbours)), self.neighbours[:, :MAX_EDGES]
        in_dataset, closeness = nodes < self._dataset_size, self._compute_closeness()[:, :MAX_EDGES]
        ranks = np.argsort(-closeness, 1, stable=True)[:, :SHARED_NEIGHBOUR_COUNT]
        adjacency = _build_sparse_matrix(np.take_along_axis(candidates, ranks, 1), np.ones(ranks.shape))
        adjacency = adjacency.maximum(adjacency.T.multiply(in_dataset)) + sparse.eye_array(len(nodes))
        shared_counts = adjacency[nodes.repeat(candidates.shape[1])].multiply(adjacency[candidates.ravel()]).sum(1)
        degrees = adjacency.sum(1)
        normalizers = np.sqrt(degrees[:, None] * degrees[candidates])
        scores = closeness + SHARED_NEIGHBOUR_WEIGHT * shared_counts.reshape(candidates.shape) / normalizers
        # With densely sampled views, the baseline neighbours show the same vehicle too, so all scores are low.
        midpoint = min(SIGMOID_MIDPOINT, float(np.median(np.sort(scores[in_dataset], 1)[:, -MIN_EDGES])))
        confidences, correlations = expit((scores - midpoint) / SIGMOID_SCALE), self.correlations
        typical_correlation = np.median(correlations[in_dataset, DOMAIN_SHIFT_RANK])
        if self.appended_count and np.median(correlations[~in_dataset, 0]) < typical_correlation:
            confidences[~in_dataset] *= (correlations[:, :MAX_EDGES] >= correlations[candidates, 1])[~in_dataset]
        weights = _build_sparse_matrix(candidates, confidences)
        return weights.maximum(weights.T)

    def compute_sequence_fraction(self) -> float:
        """Return the fraction of the data set's nodes that lie on azimuth sequences.

        From such a node, the number of nodes reached over mutual neighbours grows linearly with the hops. Among
        near-duplicates it soon stops growing, and among unrelated chips it grows exponentially.
        """
        ranked = np.take_along_axis(self.neighbours, np.argsort(-self._compute_closeness(), 1, stable=True), 1)
        fractions, count = [], self._dataset_size
        # Densely sampled views are all equally similar, and form a sequence only after subsampling.
        for stride in (step for step in SUBSAMPLING_STRIDES if step == 1 or count >= step * MIN_SUBSAMPLED_NODES):
            neighbours = ranked[:count:stride]
            is_sampled, shape = neighbours % stride == 0, (len(neighbours),) * 2
            for degree in SEQUENCE_DEGREES:
                rows, ranks = np.nonzero(is_sampled & (is_sampled.cumsum(1) <= degree))
                adjacency = sparse.csr_array((np.ones(len(rows)), (rows, neighbours[rows, ranks] // stride)), shape)
                fractions.append(_compute_linear_growth_fraction(adjacency.minimum(adjacency.T)))
        return max(fractions)

    @property
    def _dataset_size(self) -> int:
        return len(self.neighbours) - self.appended_count

    def _compute_closeness(self) -> np.ndarray:
        """Return the N×K log ratios of each pair's baseline distance to its distance, 1 − correlation."""
        log_distances = np.log(1 - self.correlations.clip(max=0.999).astype(float))
        baselines = log_distances[:, BASELINE_RANKS].mean(1)
        pair_baselines = (baselines[:, None] + baselines[self.neighbours]) / 2
        # A chip from another collection is far from every node. Its large baseline must not make a neighbour close.
        appended = slice(self._dataset_size, None)
        pair_baselines[appended] = np.minimum(pair_baselines, baselines[self.neighbours])[appended]
        return pair_baselines - log_distances


def _compute_linear_growth_fraction(adjacency: sparse.csr_array) -> float:
    count = adjacency.shape[0]
    reached, sizes = sparse.eye_array(count).tocsr()[:: -(-count // MAX_START_NODES)], {}
    for hops in range(1, FAR_HOPS + 1):
        reached = reached + reached @ adjacency
        sizes[hops] = np.diff(reached.indptr)
    max_sizes = np.minimum(MAX_GROWTH_RATIO * sizes[NEAR_HOPS], MAX_REACHED_FRACTION * count)
    return float(np.mean((sizes[FAR_HOPS] > sizes[FAR_HOPS - 1]) & (sizes[FAR_HOPS] <= max_sizes)))


def _build_sparse_matrix(columns: np.ndarray, values: np.ndarray) -> sparse.csr_array:
    rows = np.arange(len(columns)).repeat(columns.shape[1])
    return sparse.csr_array((values.ravel(), (rows, columns.ravel())), (len(columns),) * 2)


def _compute_node_templates(dataset: UnlabelledDataset, window_px: int) -> Tensor:
    return dataset.map_blocks(lambda block: compute_templates([block], window_px))


def _match_nodes_by_source(graph_source_chips: UnlabelledDataset, dataset: UnlabelledDataset) -> list[int]:
    """Return the node of `graph_source_chips` that has the `source` of each node of `dataset`."""
    nodes = dict(zip(graph_source_chips.chips.table.source, graph_source_chips.row_nodes, strict=True))
    if len(missing := dataset.table.file[~dataset.table.source.isin(nodes)]):
        raise InputError(f"`links_from` has no chip derived from {missing.iloc[0]}. Derive it from the unlabelled set.")
    return [nodes[source] for source in dataset.table.source]
