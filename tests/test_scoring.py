"""The optimizations of inference against the plain computation: fused layers, early exit, quantized feature banks."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from saraug.chips.parallel import map_ordered
from saraug.cli import main
from saraug.learning.detectors.base import Outputs, compute_outputs, forward_unshifted
from saraug.learning.detectors.feature_bank import FeatureBank, quantize_features
from saraug.learning.detectors.mahalanobis import MahalanobisDetector
from saraug.learning.model_file import round_weights
from saraug.learning.networks.base import create_network
from saraug.learning.networks.fusion import fuse_network
from saraug.learning.networks.tta import SHIFTS_PX
from saraug.learning.prediction_table import build_prediction_table
from saraug.settings.networks import ARCHITECTURES, resolve_model
from test_recognizer import assert_onnx_agrees
from torch.nn.functional import normalize


@pytest.fixture(scope="module")
def chips(simulated):
    return saraug.read_chips(simulated / "mstar_raw")


@pytest.fixture(scope="module")
def model(raw):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("saraug.learning.detectors.spacing.MAX_UNQUANTIZED_VALUES", 0)
        return saraug.train(raw, epochs=3, min_epoch_chips=400, crop_px=32, fresh={"auto": False, "shift_px": 2})


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("scoring") / "m.safetensors")
    return path


@pytest.mark.parametrize("min_gain", [-1, 0.1])
@pytest.mark.parametrize("crop_px", [50, 64])
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_fused_network_equals_the_original_and_leaves_it_unchanged(name, crop_px, min_gain):
    torch.manual_seed(0)
    network, images = create_network(name, 5, crop_px, 0.3, "display").eval(), torch.rand(3, 1, crop_px, crop_px)
    for layer in network.requires_grad_(False).modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            for tensor, low in (
                (layer.weight, min_gain),
                (layer.bias, -1),
                (layer.running_mean, -1),
                (layer.running_var, 0.5),
            ):
                tensor.uniform_(low, 1)
    fused = fuse_network(network)
    torch.testing.assert_close(
        forward_unshifted(fused, images), forward_unshifted(network, images), atol=1e-3, rtol=1e-3
    )
    if name.startswith("compact") and min_gain > 0:
        assert "BatchNorm2d" not in repr(fused) and "BatchNorm2d" in repr(network)


@pytest.mark.parametrize(
    ("model_name", "deep", "has_few_masked_chips", "start_network", "expected"),
    [
        ("compact", False, True, None, ("compact", "adam")),
        ("compact", True, False, None, ("compact_deep", "muon")),
        ("compact", True, True, None, ("compact_ground", "muon")),
        ("compact", True, True, "compact", ("compact", "adam")),
        ("compact", False, False, "compact_ground", ("compact_ground", "adam")),
        ("compact_deep", True, True, None, ("compact_deep", "muon")),
        ("smpl", True, True, None, ("smpl", "adam")),
        ("mine:network", True, True, None, ("mine:network", "adam")),
    ],
)
def test_model_and_deep_resolve_to_an_architecture_and_an_optimizer(
    model_name, deep, has_few_masked_chips, start_network, expected
):
    assert resolve_model(model_name, deep, has_few_masked_chips, start_network) == expected


def test_early_exit_changes_no_class_or_decision(model, chips):
    images, module = model.inputs(chips), model.build_inference_module()
    passes = [forward_unshifted(model.layers, images.roll(shift, (2, 3))) for shift in ((0, 0), *SHIFTS_PX)]
    means = [torch.stack(tensors).mean(0) for tensors in zip(*passes, strict=True)]
    averaged = Outputs.from_tensors(model.layers, images, means, average_shifts=True)
    expected, actual = build_prediction_table(module.compute_prediction(averaged), model.classes), model.predict(chips)
    outputs = module.compute_outputs(images)
    exited_early = outputs.exited_early.numpy()
    assert 0.2 < exited_early.mean() < 1
    pd.testing.assert_frame_equal(actual[["class", "decision"]], expected[["class", "decision"]])
    np.testing.assert_allclose(actual.ood_score[~exited_early], expected.ood_score[~exited_early], atol=1e-3)
    np.testing.assert_allclose(actual.ood_score, model.detector.score(outputs), atol=1e-3)
    without_exit = module.compute_outputs(images, early_exit=False)
    np.testing.assert_allclose(without_exit.spatial_features, averaged.spatial_features, atol=1e-4)
    np.testing.assert_allclose(model.network(images).softmax(1).amax(1), actual.confidence, atol=1e-5)


def test_quantized_features_keep_their_cosines_in_a_fifth_of_the_space():
    samples = np.random.default_rng(0).standard_normal((600, 64, 16)) / np.arange(1, 65)[:, None]
    features = torch.from_numpy(samples).flatten(1).float()
    vectors, queries = normalize(features[:500]), features[:100] + features[500:] / 3
    state = {f"{name}.0": tensor for name, tensor in quantize_features(vectors, 64, 0.02).items()}
    bank = FeatureBank(state | {"labels": torch.zeros(500).long(), "mean.0": torch.zeros(1024)}, 0)
    cosines = bank.compute_cosines(bank.build_queries(queries), 0)
    np.testing.assert_allclose(cosines, normalize(queries) @ vectors.T, atol=0.03)
    assert sum(tensor.nbytes for tensor in state.values()) < vectors.half().nbytes / 5


def test_the_unquantized_banks_of_format_version_2_score_by_the_formula(model, raw, chips):
    train, test = (
        compute_outputs(model.layers, model.inputs(subset), average_shifts=True)
        for subset in (raw, chips.isel(chip=slice(None, None, 5)))
    )
    labels, predicted = train.logits.argmax(1), test.logits.argmax(1)
    mahalanobis = MahalanobisDetector(0)
    mahalanobis.fit(train, labels)
    state, product = mahalanobis.state | {"labels": labels}, (-mahalanobis.score(test)).sqrt()
    for stage, name in enumerate(("early_spatial_features", "spatial_features")):
        mean = getattr(train, name).mean(0)
        vectors = normalize(getattr(train, name) - mean).half()
        state |= {f"mean.{stage}": mean, f"views.{stage}": vectors, f"spacing.{stage}": torch.tensor([0.1, 0.2, 0.3])}
        cosines = normalize(getattr(test, name) - mean) @ vectors.float().T
        distances = 1 - cosines.where(predicted[:, None] == labels, -1).amax(1)
        product = product * distances.clamp(min=1e-4) / state[f"spacing.{stage}"][predicted]
    detector = type(model.detector)()
    detector.state = state
    np.testing.assert_allclose(detector.score(test), -product.log(), atol=5e-3)
    assert detector.early_exit is None


def test_weights_are_saved_exactly_and_rounded_ones_in_half_the_space(model_path, tmp_path):
    model, sizes = saraug.load(model_path), []
    for change in (lambda layers: [weight.mul_(1.0001) for weight in layers.parameters()], round_weights):
        change(model.layers)
        model.save(tmp_path / "m")
        torch.testing.assert_close(
            saraug.load(tmp_path / "m").layers.state_dict(), model.layers.state_dict(), atol=0, rtol=0
        )
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[0] - sizes[1] > 1.95 * sum(weight.numel() for weight in model.layers.parameters())


def test_the_command_matches_python_and_imports_no_zarr(model, model_path, simulated, tmp_path):
    program = "import sys; from saraug.cli import main; main(); assert 'zarr' not in sys.modules"
    subprocess.run(
        [sys.executable, "-c", program, "predict", model_path, simulated / "mstar_raw", "-o", tmp_path / "p.csv"],
        check=True,
    )
    actual, expected = pd.read_csv(tmp_path / "p.csv", index_col=0), model.predict(simulated / "mstar_raw")
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False, atol=1e-3)


def test_the_command_matches_python_with_a_thread_per_block(model, model_path, chips, tmp_path):
    np.save(tmp_path / "many.npy", np.tile(chips.image.values, (8, 1, 1)))
    main(["predict", str(model_path), str(tmp_path / "many.npy"), "-o", str(tmp_path / "p.csv")])
    actual, expected = pd.read_csv(tmp_path / "p.csv"), pd.concat([model.predict(chips)] * 8, ignore_index=True)
    pd.testing.assert_frame_equal(actual.drop(columns="file"), expected, check_dtype=False, atol=1e-3)


def test_onnx_matches_tta_and_the_white_point_of_padded_chips(model_path, chips, tmp_path):
    images = chips.image.values[::4].copy()
    images[::2, :9], images[::3, :, 50:], images[1] = 0, 0, 0
    padded = saraug.as_chips(images)
    assert_onnx_agrees(model_path, padded, tmp_path)
    np.testing.assert_allclose(saraug.load(model_path).inputs(padded), saraug.ChipDataset(padded, 32).images, atol=1e-5)


def test_python_gives_a_bad_file_a_row_unless_all_are_bad(model, simulated, tmp_path):
    (bad := tmp_path / "HB00001.000").write_bytes(b"no chip")
    good = next((simulated / "mstar_raw").rglob("HB*.0??"))
    table = model.predict([bad, good])
    assert list(table.index) == [str(good), str(bad)] and table.decision.iloc[1].startswith(f"error: {bad}")
    assert table.ood_score.iloc[0] == model.predict(good).ood_score.item() and np.isnan(table.ood_score.iloc[1])
    with pytest.raises(saraug.InputError, match="HB00001"):
        model.predict(bad)


def test_threads_preserve_order_bound_prefetching_and_propagate_errors():
    items = iter(range(100))
    results = map_ordered(lambda number: 60 // (20 - number), items, 2)
    assert [next(results) for _ in range(10)] == [60 // (20 - number) for number in range(10)] and next(items) < 16
    with pytest.raises(ZeroDivisionError):
        list(results)
