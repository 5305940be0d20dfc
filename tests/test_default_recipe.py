"""The default recipe's automatic settings, threshold and optimizer, and few-shot sampling."""

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from helpers import build_in_process, build_results, create_small_config
from saraug.chips.selecting import select_chips
from saraug.chips.storage import Chips
from saraug.learning.detectors import spacing
from saraug.learning.detectors.base import Outputs
from saraug.learning.onnx_export import export_onnx
from saraug.learning.training.affine_crop import DeviceChips
from saraug.learning.training.batch_augmenter import BatchAugmenter
from saraug.learning.training.optimizer import build_optimizers, orthogonalize_matrix
from saraug.learning.training.sampling import sample_split
from saraug.planning.plan import Plan
from saraug.settings.learning import OnlineAugmentationConfig, Recipe, SamplingConfig
from saraug.settings.steps import Select
from scipy.spatial.distance import cdist

SHORT_RUN = {"epochs": 1, "min_epoch_chips": 64, "crop_px": 32}


def resolve_augmentation(chips, **values):
    """Train on `chips`, and return the resolved online augmentation."""
    return saraug.train(chips, **SHORT_RUN | values).card.training.recipe["fresh"]


def test_auto_augmentation_depends_on_the_chips_and_keeps_explicit_values(raw):
    few = raw.isel(chip=slice(0, None, 6))
    on_complex, on_grey = resolve_augmentation(few), resolve_augmentation(saraug.render(raw), speckle_share=0)
    assert on_complex["pose_deg"] and "pose_deg" not in on_grey and on_complex["turn_deg"] > on_grey["turn_deg"]
    assert on_complex["speckle_share"] and not on_grey["speckle_share"] and on_grey["swap_share"]
    noise = saraug.as_chips(np.random.default_rng(0).random((20, 40, 40), np.float32), [0, 1] * 10)
    assert (
        "swap_share" not in resolve_augmentation(noise) and resolve_augmentation(noise, simulated=True)["glint_share"]
    )
    with pytest.raises(saraug.InputError, match="needs masks"):
        resolve_augmentation(noise, depression_share=0.5)


def test_all_chips_are_trained_on_and_one_per_class_suffices(masked, caplog):
    model = saraug.train(masked, **SHORT_RUN)
    assert model.card.training.training_chips == model.card.threshold.calibration_chips == masked.sizes["chip"]
    assert model.card.network == "compact_ground" and model.layers.get_buffer("stages.0.0.power") == 0.5
    one_shot_model = saraug.train(masked.isel(chip=[0, 12, 24]), **SHORT_RUN)
    assert np.isfinite(one_shot_model.predict(masked).ood_score).all() and "no threshold" in caplog.text
    # Other detectors cannot calibrate by leaving out an azimuth sector, and need a validation split.
    assert saraug.train(masked, detector="softmax", **SHORT_RUN).card.training.training_chips < masked.sizes["chip"]


def test_crop_is_offset_towards_long_shadows_in_training_prediction_and_onnx(tmp_path):
    import onnxruntime

    images = np.random.default_rng(0).rayleigh(0.1, (8, 128, 128)).astype(np.float32)
    images[:, 56:76, 54:74], images[:, 16:56, 54:74] = 0.9, 0.01
    chips = saraug.as_chips(images, [0, 1] * 4)
    model = saraug.train(chips, epochs=1, min_epoch_chips=1)
    assert np.array_equal(model.inputs(chips)[:, 0], images[:, 26:90, 32:96])
    crop_only = BatchAugmenter(
        OnlineAugmentationConfig(), 64, "display", DeviceChips(torch.from_numpy(images)[:, None], crop_offset_px=6)
    )
    assert torch.equal(crop_only(torch.arange(8)), model.inputs(chips))
    export_onnx(model, path := tmp_path / "model.onnx")
    logits, _ = onnxruntime.InferenceSession(path).run(None, {"chips": images[:, None]})
    np.testing.assert_allclose(logits, model.network(model.inputs(chips)), atol=1e-3)
    assert not saraug.train(chips, epochs=1, min_epoch_chips=1, crop_px=64).card.preprocessing.rise_px


def test_augmented_copies_are_excluded_from_calibration(masked):
    tripled = saraug.vary_contrast(masked, gammas=[0.99, 1, 1.01])
    model = saraug.train(tripled, **SHORT_RUN)
    assert model.card.threshold.calibration_chips == masked.sizes["chip"]


def test_default_recipe_fine_tunes_a_model_of_the_tuned_recipe(masked, tmp_path):
    saraug.train(masked, recipe="tuned", **SHORT_RUN).save(path := tmp_path / "light.safetensors")
    assert saraug.train(masked, start_from=path, **SHORT_RUN).card.network == "compact"


def test_spacing_equals_its_formula_and_calibrates_without_nearest_neighbours():
    def make_outputs(count):
        labels = torch.arange(count) % 2
        early, late, means = (torch.randn(count, 12) + 2 * labels[:, None] for _ in range(3))
        return Outputs(None, torch.zeros(count), torch.eye(2)[labels], [means], late, early), labels

    torch.manual_seed(0)
    (train, labels), (test, _), detector = make_outputs(600), make_outputs(1000), spacing.NormalizedKnnDetector()
    detector.fit(train, labels)
    mahalanobis_detector = spacing.MahalanobisDetector(0)
    mahalanobis_detector.fit(train, labels)
    product, left_out = (
        np.sqrt(-mahalanobis_detector.score(test).numpy()),
        np.sqrt(-mahalanobis_detector.score(train).numpy()),
    )
    for name in ("early_spatial_features", "spatial_features"):
        bank, queries = (getattr(outputs, name) - getattr(train, name).mean(0) for outputs in (train, test))
        for label in (0, 1):
            distances = np.sort(cdist(bank[label::2], bank[label::2], "cosine"))
            product[label::2] *= cdist(queries[label::2], bank[label::2], "cosine").min(1) / distances[:, 2].mean()
            left_out[label::2] *= distances[:, 4] / distances[:, 2].mean()
    np.testing.assert_allclose(detector.score(test), -np.log(product), atol=0.02)
    assert float(detector.held_out_scores.mean()) == pytest.approx(-np.log(left_out).mean(), abs=0.03)


def test_conv_muon_matches_torch_muon():
    torch.manual_seed(0)
    network = torch.nn.Conv2d(8, 8, 1)
    matrix = torch.nn.Parameter(network.weight.detach().flatten(1).clone())
    _, muon = build_optimizers(network, Recipe(deep=True, learning_rate=0.003, weight_decay=0.5))
    reference = torch.optim.Muon([matrix], 0.02, 0.1, 0.9, ns_steps=3)
    for gradient in torch.randn(4, 8, 8):
        network.weight.grad, matrix.grad = gradient[..., None, None].clone(), gradient.clone()
        muon.step()
        reference.step()
    torch.testing.assert_close(network.weight.flatten(1), matrix, atol=2e-3, rtol=0)
    values = torch.linalg.svdvals(orthogonalize_matrix(torch.randn(40, 10)))
    assert values.min() > 0.6 and values.max() < 1.3


def test_each_seed_samples_different_chips_spread_in_azimuth(raw):
    tables = [sample_split([raw], [], SamplingConfig(per_class=3, seed=seed)).training for seed in range(4)]
    assert len({tuple(table.source) for table in tables}) == 4
    for _, class_rows in pd.concat(tables, keys=range(4), names=["seed", None]).groupby(["seed", "label"]):
        assert len(class_rows) == 3 and np.diff(np.sort(class_rows.azimuth)).min() > 60


def test_select_takes_an_azimuth_sector_across_north(raw, masked):
    table = Chips([raw]).table
    selected = select_chips(None, table, Select(azimuths=(300, 60)))
    assert (
        list(selected.index) == list(table.index[(table.azimuth >= 300) | (table.azimuth <= 60)]) != list(table.index)
    )
    with pytest.raises(saraug.InputError, match="has none"):
        select_chips(None, Chips([masked]).table, Select(azimuths=(0, 90)))


def test_workflow_reports_the_automatic_settings(simulated, tmp_path):
    few = {"few": {"chips": "train", "per_class": 2}}
    config = create_small_config(simulated, tmp_path, recipe="default", overrides={"all": SHORT_RUN}, train_sets=few)
    output_directory = build_results(config)
    assert "2 chips per class: turn_deg 40" in (output_directory.parent / "section.json").read_text()
    assert pd.read_csv(output_directory / "tables/study-trainings.csv").training_chips.tolist() == [6]
    assert "known_rejected" in set(pd.read_csv(output_directory / "metrics/study.csv").metric)


def test_standard_protocols_have_the_published_chip_counts(real, tmp_path):
    plan = Plan({"preset": "subset", "data_dir": str(real), "results_dir": str(tmp_path)})
    counts = {
        name: len(Chips.open(map(build_in_process, plan.plan_chips(name))).table) for name in ("eoc1_test", "eoc3_test")
    }
    assert counts == {"eoc1_test": 1151, "eoc3_test": 3569}
