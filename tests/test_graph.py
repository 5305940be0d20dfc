"""The k-NN graph, label propagation and active learning, without a network."""

import numpy as np
import pytest
import saraug
import torch
from saraug.learning.unlabelled import assignment, neighbours
from saraug.learning.unlabelled.active_learning import select_active_learning_queries
from saraug.learning.unlabelled.dataset import UnlabelledDataset
from saraug.learning.unlabelled.graph import KnnGraph
from saraug.learning.unlabelled.propagation import LABEL_ABSORPTION, AbsorbingRandomWalk
from saraug.learning.unlabelled.templates import compute_templates
from scipy import sparse
from synthetic_vehicles import make_unrelated_chips, make_vehicle_chips


def build_sequence_weights(*lengths):
    """Return the edge weights of sequences of `lengths` nodes, in which each node is joined to the next two."""
    blocks = [sparse.diags_array([1.0] * 4, offsets=[-2, -1, 1, 2], shape=(length, length)) for length in lengths]
    return sparse.block_diag(blocks).tocsr()


def build_labels(count, **nodes_by_class):
    """Return `count` class indices: the position of each keyword at its nodes, and −1 elsewhere."""
    labels = np.full(count, -1)
    for class_index, nodes in enumerate(nodes_by_class.values()):
        labels[nodes] = class_index
    return labels


@pytest.mark.parametrize("chips_per_cluster", [neighbours.CHIPS_PER_CLUSTER, 12])
def test_nearest_neighbour_is_adjacent_view_with_and_without_clustering(monkeypatch, chips_per_cluster):
    monkeypatch.setattr(neighbours, "CHIPS_PER_CLUSTER", chips_per_cluster)
    templates = compute_templates([make_vehicle_chips({0: 80, 1: 80, 2: 80})], 64)
    rows, _ = neighbours.find_nearest_neighbours(templates, templates)
    nodes = np.arange(240)
    assert (rows[:, 0] // 80 == nodes // 80).all()
    assert (np.abs((rows[:, 0] - nodes + 40) % 80 - 40) <= 3).all()
    assert all(
        len({chip, *chip_neighbours}) == neighbours.NEIGHBOUR_COUNT + 1 for chip, chip_neighbours in enumerate(rows)
    )


def test_correlation_is_maximum_over_shifts(monkeypatch):
    monkeypatch.setattr(neighbours, "ANGLES_DEG", (0,))
    templates = compute_templates([make_vehicle_chips({0: 45})], 64)
    rows, correlations = neighbours.find_nearest_neighbours(templates, templates)
    query, candidate = templates[0].double(), templates[rows[0, 5]].double()[6:54, 6:54]
    peak = max(
        (query[top : top + 48, left : left + 48] * candidate).sum() for top in range(4, 9) for left in range(4, 9)
    )
    assert correlations[0, 5] == pytest.approx(float(peak / query[6:54, 6:54].norm() / candidate.norm()), abs=1e-4)


def test_template_is_gain_invariant_and_zero_for_blank_chip():
    pixels = make_vehicle_chips({0: 2}).image.values
    bright, dim, blank = (
        compute_templates([saraug.as_chips(pixels * gain, scale="linear")], 64) for gain in (1e4, 1e-3, 0)
    )
    torch.testing.assert_close(bright, dim, atol=5e-3, rtol=0)
    assert not blank.any()


def test_dense_views_form_sequences_unlike_unrelated_chips_and_near_duplicates(tmp_path):
    unrelated = make_unrelated_chips(180).image.values
    duplicates = (unrelated[:36, None] + np.random.default_rng(0).uniform(0, 0.03, (36, 5, 64, 64))).clip(0, 1)
    chip_sets = (
        make_vehicle_chips({0: 90, 1: 90}),
        saraug.as_chips(unrelated),
        saraug.as_chips(duplicates.reshape(-1, 64, 64)),
    )
    graphs = [KnnGraph.from_dataset(UnlabelledDataset([chips])) for chips in chip_sets]
    assert [graph.compute_sequence_fraction() > 0.5 for graph in graphs] == [True, False, False]
    graphs[0].save(tmp_path)
    assert (KnnGraph.load(tmp_path).compute_edge_weights() != graphs[0].compute_edge_weights()).nnz == 0


def test_real_vehicles_form_sequences_unlike_aircraft_and_ships(real):
    chip_sets = (
        saraug.read_chips(real / "aircraft"),
        ships := saraug.read_chips(real / "ships").isel(chip=slice(400)),
        ships.isel(chip=slice(None, None, 6)),
        saraug.read_chips(real / "sample/png_images/qpm/real", depressions=[14, 15, 16]),
    )
    datasets = [UnlabelledDataset([chips]) for chips in chip_sets]
    assert [KnnGraph.from_dataset(dataset).compute_sequence_fraction() > 0.5 for dataset in datasets] == [
        False,
        False,
        False,
        True,
    ]


def test_random_walk_matches_fixed_point_iteration():
    generator = np.random.default_rng(0)
    weights = np.triu(generator.random((9, 9)) * (generator.random((9, 9)) < 0.5), 1)
    weights, values, is_labelled = weights + weights.T, generator.random((9, 2)), np.arange(9) < 2
    absorption_rates = np.where(is_labelled, LABEL_ABSORPTION, 0.3)[:, None]
    total, expected = weights.sum(1, keepdims=True) + absorption_rates, np.zeros((9, 2))
    for _ in range(500):
        expected = (weights @ expected + absorption_rates * values) / total
    np.testing.assert_allclose(
        AbsorbingRandomWalk(sparse.csr_array(weights), 0.3, is_labelled).propagate_values(values), expected
    )


def test_single_label_overrides_predictions_on_its_sequence_despite_imbalance():
    probabilities = np.tile([0.6, 0.4], (220, 1))
    result = assignment.assign_by_propagation(
        build_sequence_weights(200, 20), probabilities, np.zeros(220), build_labels(220, a=[0], b=[219])
    )
    assert result.classes.tolist() == [0] * 200 + [1] * 20
    assert set(result.statuses[1:-1]) == {"proposed"}


def test_absent_class_is_assigned_no_sequence():
    probabilities = np.repeat([[0.7, 0.1, 0.2], [0.6, 0.15, 0.25], [0.1, 0.8, 0.1]], 50, 0)
    result = assignment.assign_by_propagation(
        build_sequence_weights(50, 50, 50), probabilities, np.zeros(150), build_labels(150)
    )
    assert result.classes.tolist() == [0] * 100 + [1] * 50


def test_unreached_sequence_is_unknown_only_with_low_ood_scores():
    probabilities, noise = (
        np.repeat([[0.8, 0.2], [0.2, 0.8], [0.8, 0.2]], 60, 0),
        np.random.default_rng(0).normal(size=180),
    )
    for score_drop, status in ((2, "unknown"), (0, "proposed")):
        scores = noise - score_drop * (np.arange(180) >= 120)
        result = assignment.assign_by_propagation(
            build_sequence_weights(60, 60, 60), probabilities, scores, build_labels(180, a=[0], b=[60])
        )
        assert set(result.statuses[120:]) == {status}
        assert "unknown" not in result.statuses[:120]


def test_cross_validation_detects_conflicting_labels_on_one_sequence():
    consistent = build_labels(100, a=range(0, 50, 5), b=range(50, 100, 5))
    interleaved = build_labels(100, a=range(0, 100, 10), b=range(5, 100, 10))
    assert assignment.cross_validate_propagation(build_sequence_weights(50, 50), consistent) == (0, 20)
    assert assignment.cross_validate_propagation(build_sequence_weights(50, 50), interleaved)[0] > 0.7


def test_queries_cover_uncertain_sequences_in_descending_length():
    sequence_ids = np.repeat(np.arange(4), [40, 20, 30, 10])
    queries = select_active_learning_queries(
        build_sequence_weights(40, 20, 30, 10), np.where(sequence_ids == 0, 0.01, 1), np.arange(100) == 0
    )
    assert sequence_ids[queries[:3]].tolist() == [2, 1, 3]
    assert sorted(queries) == list(range(1, 100))


def test_views_one_degree_apart_form_sequences():
    assert (
        KnnGraph.from_dataset(
            UnlabelledDataset([make_vehicle_chips({0: 360, 1: 360, 2: 360})])
        ).compute_sequence_fraction()
        > 0.5
    )


def test_appended_chips_get_edges_only_if_in_domain():
    dataset, in_domain = (
        UnlabelledDataset([make_vehicle_chips({0: 90, 1: 90})]),
        make_vehicle_chips({0: 10, 1: 10}, seed=1),
    )
    graph, out_of_domain = KnnGraph.from_dataset(dataset), make_vehicle_chips({2: 10, 3: 10})
    in_domain_weights, out_of_domain_weights = (
        graph.append_chips([chips], dataset).compute_edge_weights() for chips in (in_domain, out_of_domain)
    )
    assert (in_domain_weights[180:].sum(1) > 0.5).all()
    assert out_of_domain_weights[180:].sum() == 0
    assert (out_of_domain_weights[:180, :180] != graph.compute_edge_weights()).nnz == 0


def test_underpredicted_class_keeps_its_sequence_with_disconnected_labels():
    probabilities = np.repeat([[0.7, 0.2, 0.1], [0.48, 0.42, 0.1], [0.1, 0.1, 0.8], [1, 1, 1]], [50, 50, 50, 60], 0)
    weights = sparse.block_diag([build_sequence_weights(50, 50, 50), sparse.csr_array((60, 60))]).tocsr()
    labels = build_labels(210, a=range(150, 170), b=range(170, 190), c=range(190, 210))
    result = assignment.assign_by_propagation(weights, probabilities, np.zeros(210), labels)
    assert result.classes[:150].tolist() == [0] * 50 + [1] * 50 + [2] * 50
