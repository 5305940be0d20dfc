import importlib.util
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from helpers import build_results, create_small_config
from hypothesis import given
from hypothesis import strategies as st
from saraug.learning.detectors.base import compute_outputs
from saraug.learning.detectors.combined import CombinedDetector
from saraug.learning.detectors.energy import EnergyDetector
from saraug.learning.detectors.gaussian import compute_min_squared_distance, fit_gaussians
from saraug.learning.detectors.knn import KnnDetector
from saraug.learning.detectors.mahalanobis import MahalanobisDetector
from saraug.learning.detectors.nearest_view import NearestViewDetector
from saraug.learning.detectors.odin import OdinDetector
from saraug.learning.detectors.softmax import SoftmaxDetector
from saraug.learning.kernels.pooling import build_pooled_block
from saraug.learning.metadata import read_metadata
from saraug.learning.networks.base import Network
from saraug.planning.plan import Plan
from scipy.spatial.distance import cdist
from sklearn.covariance import ledoit_wolf


@pytest.fixture(scope="module")
def pytorch_ood():
    """pytorch-ood's detectors, without the package's `__init__`, which needs torchvision."""
    sys.modules["pytorch_ood"] = importlib.util.module_from_spec(importlib.util.find_spec("pytorch_ood"))
    return importlib.import_module("pytorch_ood.detector")


@pytest.fixture(scope="module")
def case():
    torch.manual_seed(0)
    stages = [build_pooled_block(torch.nn.Conv2d(1, 3, 3)), build_pooled_block(torch.nn.Conv2d(3, 4, 3))]
    network = Network(stages, torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(16, 3))).eval()
    for stage in stages:
        stage[0].bias.data += 1
    images = torch.rand(20040, 1, 4, 4).repeat_interleave(4, 2).repeat_interleave(4, 3)
    train, test = compute_outputs(network, images[40:]), compute_outputs(network, images[:40])
    return SimpleNamespace(
        network=network, train=train, test=test, labels=torch.arange(20000) % 3, inputs=images[:40] * 2 - 1
    )


def fit_and_score(detector, case):
    detector.fit(case.train, case.labels)
    return detector.score(case.test).detach().numpy()


def test_logit_detectors_equal_pytorch_ood(pytorch_ood, case):
    pairs = [
        (SoftmaxDetector(), pytorch_ood.MaxSoftmax(case.network)),
        (EnergyDetector(2), pytorch_ood.EnergyBased(case.network, t=2)),
        (OdinDetector(10, 0), pytorch_ood.ODIN(case.network, eps=0, temperature=10)),
        (OdinDetector(2, 0.05), pytorch_ood.ODIN(case.network, eps=0.05, temperature=2)),
    ]
    for detector, reference in pairs:
        np.testing.assert_allclose(fit_and_score(detector, case), -reference(case.inputs).detach().numpy(), rtol=1e-5)


def test_nearest_view_and_combined_equal_their_formulas_and_reload_from_state(case):
    train, test = (
        outputs.spatial_features.numpy() - case.train.spatial_features.mean(0).numpy()
        for outputs in (case.train, case.test)
    )
    other_class = case.test.logits.argmax(1).numpy()[:, None] != case.labels.numpy()
    nearest_distances = np.where(other_class, np.inf, cdist(test, train, "cosine")).min(1)
    np.testing.assert_allclose(1 - fit_and_score(NearestViewDetector(), case), nearest_distances, atol=3e-4)
    fitted, loaded = CombinedDetector(), CombinedDetector()
    scores = fit_and_score(fitted, case)
    np.testing.assert_allclose(
        np.exp(-scores), nearest_distances * np.sqrt(-fit_and_score(MahalanobisDetector(0), case)), rtol=0.01
    )
    loaded.state = dict(fitted.state)
    assert np.array_equal(loaded.score(case.test), scores)


def test_feature_detectors_equal_pytorch_ood(pytorch_ood, case):
    neighbours = pytorch_ood.KNN(None, k=5).fit_features(case.train.features[-1], case.labels)
    np.testing.assert_allclose(
        fit_and_score(KnnDetector(5), case), -neighbours.predict_features(case.test.features[-1]), atol=1e-5
    )
    stages = pytorch_ood.MultiMahalanobis(list(case.network.stages)).fit_structured(case.train.features, case.labels)
    # pytorch-ood's is half the distance, on a covariance that is not divided by the count and not shrunk.
    expected = -2 * 20000 * stages.predict_structured(case.test.features).numpy()
    np.testing.assert_allclose(fit_and_score(MahalanobisDetector(0), case), expected, rtol=0.02)


def test_perturbed_mahalanobis_equals_pytorch_ood(pytorch_ood, case):
    one_stage = Network([case.network.stages], case.network.head).eval()
    train = replace(case.train, features=case.train.features[-1:])
    actual = fit_and_score(
        MahalanobisDetector(0.02),
        SimpleNamespace(train=train, labels=case.labels, test=compute_outputs(one_stage, case.test.images)),
    )
    reference = pytorch_ood.MahalanobisODIN(lambda inputs: case.network.stages(inputs).mean((2, 3)), eps=0.02)
    reference.fit_features(train.features[0], case.labels)
    np.testing.assert_allclose(actual, -2 * 20000 * reference(case.inputs).detach().numpy(), rtol=0.03, atol=0.03)


def test_mahalanobis_is_stable_with_fewer_chips_than_features():
    generator = torch.Generator().manual_seed(0)
    scales, labels = torch.linspace(0, 2, 200), torch.arange(30) % 2
    train, known, unknown = (torch.randn(30, 200, generator=generator) * scales + labels[:, None] for _ in range(3))
    means, whitening = fit_gaussians(train, labels)
    expected = np.linalg.inv(ledoit_wolf((train - means[labels]).numpy(), assume_centered=True)[0])
    np.testing.assert_allclose(whitening @ whitening.T, expected, atol=1e-6)
    scores = [-compute_min_squared_distance(features, means, whitening) for features in (known, unknown - 2)]
    assert saraug.ood_metrics(*scores)["auroc"] > 99
    for degenerate in (train[:2], train[:4], torch.zeros(4, 200)):
        assert (
            compute_min_squared_distance(known, *fit_gaussians(degenerate, labels[: len(degenerate)])).isfinite().all()
        )


@given(*[st.lists(st.integers(0, 8), min_size=1, max_size=45)] * 2)
def test_metrics_equal_a_brute_force_count(known, unknown):
    wins = sum((a > b) + (a == b) / 2 for a in known for b in unknown)
    threshold = max(t for t in known if 100 * sum(a >= t for a in known) >= 95 * len(known))
    expected = {
        "auroc": 100 * wins / len(known) / len(unknown),
        "tnr95": 100 * np.mean([b < threshold for b in unknown]),
    }
    assert saraug.ood_metrics(known, unknown) == pytest.approx(expected)


def test_a_held_out_class_reaches_neither_training_nor_a_detectors_fit(simulated, tmp_path):
    """With the class held out, removing all but one of its training chips changes no metric."""
    grid = {"holdouts": ["BRAVO"], "objectives": ["oe"], "detectors": ["mahalanobis", "knn"]}
    config = create_small_config(
        simulated, tmp_path, train_sets={"plain": {"chips": "train", "outliers": "ships"}}, **grid
    )
    expected_metrics = pd.read_csv(build_results(config) / "metrics" / "study.csv")
    assert set(expected_metrics.detector.dropna()) == {"mahalanobis", "knn", "grey_levels"} and set(
        expected_metrics.holdout
    ) == {"bravo"}
    card = read_metadata(next((tmp_path / "store" / "models").iterdir()))
    assert card.classes == ["alpha", "charlie"] and "bravo" not in "".join(card.training.seen)
    config["chipsets"]["train"]["steps"].append({"select": {"per_class": {"alpha": 12, "bravo": 1, "charlie": 12}}})
    pd.testing.assert_frame_equal(pd.read_csv(build_results(config) / "metrics" / "study.csv"), expected_metrics)


@pytest.mark.parametrize(
    ("holdout", "message"),
    [("zulu", "no class zulu. Choose from: alpha"), (["alpha", "bravo"], "Training needs two classes")],
)
def test_impossible_holdouts_raise(simulated, tmp_path, holdout, message):
    with pytest.raises(saraug.InputError, match=message):
        build_results(create_small_config(simulated, tmp_path, holdouts=[holdout]))
    assert not (tmp_path / "store" / "models").exists()


def test_outlier_set_2_against_mstar_o_raises_a_leak_error(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path, objectives=["oe"], ood_sets={"mstar_o": "mstar_o"})
    config["datasets"] |= {"sample": {"path": "sample/mat_files"}, "jpeg": {"path": "mstar_jpeg"}}
    config["chipsets"] = {
        "train": {"from": "sample", "steps": [{"select": {"depressions": [14, 15, 16]}}]},
        "test": {"from": "sample", "steps": [{"select": {"depressions": [17]}}]},
        "vehicles": {"from": "raw", "steps": [{"select": {"classes": ["charlie"]}}]},
        "outliers_2": {"from": ["ships", "vehicles"]},
        "mstar_o": {"from": "jpeg", "steps": [{"select": {"depressions": [15]}}]},
    }
    config["experiments"]["study"]["train_sets"] = {"oe2": {"chips": "train", "outliers": "outliers_2"}}
    with pytest.raises(saraug.InputError, match="Leak.*mstar_o.* 12 chip.*same measurement charlie/hb00001"):
        build_results(config)


def test_all_holdouts_of_a_size_are_planned(simulated, tmp_path):
    config = create_small_config(
        simulated, tmp_path, holdouts=[{"all_of_size": 2, "among": list("abcde")}, ["b", "a"], "c"]
    )
    assert len(Plan(config).plan_experiment("study").spec.runs) == 11
