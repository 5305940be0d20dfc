"""One recognizer behind the workflow, the command, Python and ONNX."""

import json
import re
import shutil

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import saraug
import torch
from helpers import ROOT, build_results, create_small_config
from PIL import Image
from saraug.chips.framing import Frame, apply_frame
from saraug.cli import main
from saraug.learning.model_file import read_model
from saraug.learning.pixels import build_input_array
from saraug.learning.preprocessing import apply_preprocessing
from saraug.learning.training import trainer
from saraug.planning.plan import Plan
from saraug.settings.learning import MODELS

SHORT_RECIPE = {"recipe": "paper", "epochs": 2, "batch_size": 16, "crop_px": 32, "validation_fraction": 0.25}
DIMMING_STEP = {"custom": {"function": "test_recognizer:dim_chips"}}


def dim_chips(chips):
    return chips.assign(image=chips.image * 0.5)


def run_experiment(simulated, results_directory, steps=(), test_steps=(), data="mstar_raw", **experiment):
    """Run an experiment, and return its model's path and its per-chip scores."""
    config = create_small_config(simulated, results_directory, **experiment)
    config["datasets"]["raw"]["path"] = data
    config["recipes"]["brief"] |= {"validation_fraction": 0.25, "average_shifts": True}
    config["chipsets"]["train"]["steps"] += steps
    config["chipsets"]["test"]["steps"] += test_steps
    results, [run] = build_results(config), Plan(config).plan_experiment("study").spec.runs
    return run.model_file and results / "models" / run.model_file, pd.read_csv(run.scores.path / "scores.csv")


def assert_predictions_match(predictions, scores, atol=1e-4):
    assert list(predictions["class"]) == list(scores.predicted)
    assert list(predictions.decision == "accept") == list(scores.accepted)
    np.testing.assert_allclose(predictions.confidence, scores.confidence, atol=atol)
    np.testing.assert_allclose(predictions.ood_score, scores.score_spacing, atol=10 * atol)


def predict_with_command(output_directory, *arguments):
    main(["predict", *map(str, arguments), "-o", str(output_directory / "predictions.csv")])
    return pd.read_csv(output_directory / "predictions.csv")


def assert_onnx_agrees(path, chips, output_directory):
    main(["export", str(path), str(output_directory / "m.onnx"), "--format", "onnx"])
    session, model = onnxruntime.InferenceSession(output_directory / "m.onnx"), saraug.load(path)
    logits, classes = session.run(["logits", "class"], {"chips": np.abs(chips.image.values)[:, None]})
    np.testing.assert_allclose(logits, model.network(model.inputs(chips)), atol=1e-3)
    assert list(classes) == list(model.predict(chips)["class"])
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == model.classes


@pytest.fixture(autouse=True)
def one_thread_for_the_command(monkeypatch):
    monkeypatch.setattr("saraug.commands.predict.get_core_count", lambda: 1)


@pytest.fixture(scope="module")
def model(raw):
    return saraug.train(raw, **SHORT_RECIPE)


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory):
    """One results directory, so that the experiments share their chip sets."""
    return tmp_path_factory.mktemp("shared")


def test_the_first_program_of_the_docs_runs(simulated, tmp_path, monkeypatch):
    program = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text(), re.DOTALL)[1]
    assert len(program.strip().splitlines()) <= 10
    for label in ("ALPHA", "BRAVO"):
        shutil.copytree(simulated / "mstar_jpeg" / "17_DEG" / label / "SN_SIM", tmp_path / "chips" / label)
    files = sorted((simulated / "mstar_jpeg" / "15_DEG" / "ALPHA").rglob("*.jpeg"))
    np.save(tmp_path / "new_chips.npy", [np.array(Image.open(file).convert("L")) for file in files])
    monkeypatch.chdir(tmp_path)
    exec(program.replace("epochs=20", "epochs=1, min_epoch_chips=200"), names := {})
    pd.testing.assert_frame_equal(names["predictions"], names["model"].predict(files).reset_index(drop=True))
    assert list(names["predictions"]) == ["class", "confidence", "ood_score", "decision"]


@pytest.mark.parametrize(
    ("data", "steps"),
    [
        ("mstar_raw", []),
        ("mstar_raw", [{"crop": {"size_px": 48}}, {"render": {"mode": "decibel", "clip_percentile": 99}}]),
        ("mstar_raw", [{"render": {"mode": "linear"}}, {"crop": {"size_px": 70}}]),
        ("mstar_raw", ["render", {"balance": {"level": 0.1}}]),
        ("mstar_jpeg", [{"balance": {"level": 0.1}}]),
    ],
)
def test_the_workflow_the_command_python_and_onnx_agree(simulated, results_directory, tmp_path, data, steps):
    path, scores = run_experiment(simulated, results_directory, steps, steps, data)
    files = simulated / data / "15_DEG"
    chips, model = saraug.read_chips(files), saraug.load(path)
    for predictions in (
        predict_with_command(tmp_path, path, files),
        *map(model.predict, (files, chips, chips.image.values)),
    ):
        assert_predictions_match(predictions, scores)
    assert_onnx_agrees(path, chips, tmp_path)
    training_pixels = build_input_array(apply_preprocessing(chips, model.card.preprocessing, ()), 32)
    np.testing.assert_allclose(model.inputs(chips), training_pixels, atol=1e-5)
    # A saved model, on chips that have been through none of its steps.
    _, rescored = run_experiment(simulated, results_directory, data=data, train_sets={}, checkpoint=str(path))
    pd.testing.assert_frame_equal(rescored, scores, atol=1e-5)


def test_inference_resizes_each_chip_as_training_does(model, raw):
    preprocessing = model.card.preprocessing.model_copy(update={"window_px": 40})
    chips = raw.assign_coords(object_px=("chip", np.resize([np.nan, 20, 47, 70], raw.sizes["chip"])))
    expected = build_input_array(apply_frame(chips, Frame(32, 40)), 32)
    np.testing.assert_allclose(model.with_metadata(preprocessing=preprocessing).inputs(chips), expected, atol=1e-5)


def test_recalibration_goes_through_the_preprocessing(simulated, results_directory):
    path, _ = run_experiment(simulated, results_directory, *[[{"balance": {"level": 0.1}}]] * 2, "mstar_jpeg")
    saved = {"train_sets": {}, "checkpoint": str(path), "deploy": {"calibrate_on": "train", "tpr": 0.5}}
    recalibrated = saraug.load(run_experiment(simulated, results_directory, data="mstar_jpeg", **saved)[0])
    chips = saraug.read_chips(simulated / "mstar_jpeg" / "17_DEG")
    assert (recalibrated.predict(saraug.balance(chips, level=0.1)).decision == "accept").sum() == 18
    assert saraug.load(path).calibrate(chips, tpr=0.5).card.threshold == recalibrated.card.threshold


def test_other_renderings_are_converted_and_irreversible_mismatches_raise(model, simulated, raw, masked):
    # A training chip's score is the logarithm of a distance near zero, which any rounding moves.
    new = saraug.read_chips(simulated / "mstar_raw", depressions=[15])
    expected = model.predict(new)
    for mode in ("qpm", "decibel", "linear"):
        pd.testing.assert_frame_equal(model.predict(saraug.render(new, mode)), expected, atol=0.02)
    with pytest.raises(saraug.InputError, match="'clip_percentile': 90.*'clip_percentile': 99.8"):
        model.predict(saraug.render(raw, clip_percentile=90))
    with pytest.raises(saraug.InputError, match="unknown rendering.*`scale`"):
        model.predict(masked)
    with pytest.raises(saraug.InputError, match="`balance` with {'level': 0.3}.*{'level': 0.1}"):
        saraug.train(saraug.balance(masked, level=0.1), **SHORT_RECIPE).predict(saraug.balance(masked, level=0.3))


def test_the_scale_given_for_the_training_files_holds_for_new_ones(simulated, masked):
    files = simulated / "mstar_jpeg" / "17_DEG"
    model = saraug.train(saraug.balance(saraug.read_chips(files, scale="qpm")), **SHORT_RECIPE)
    np.testing.assert_allclose(model.predict(masked).ood_score, model.predict(files).ood_score)


def test_extra_test_set_steps_and_unknown_ood_rendering_are_preserved(simulated, results_directory):
    path, scores = run_experiment(simulated, results_directory, [], ["balance"], "mstar_jpeg")
    model, balanced = saraug.load(path), saraug.balance(saraug.read_chips(simulated / "mstar_jpeg" / "15_DEG"))
    logits = model.network(saraug.ChipDataset(balanced, 32).images)
    np.testing.assert_allclose(logits.softmax(1).amax(1), scores.confidence, atol=1e-5)
    path, scores = run_experiment(simulated, results_directory, ood_sets={"ships": "ships"})
    ships = saraug.read_chips(simulated / "ships", boxes=True, size_px=64, scale="qpm")
    assert_predictions_match(saraug.load(path).predict(ships), scores[scores.set == "ood/ships"])


def test_a_trusted_custom_step_is_repeated_if_the_test_sets_have_it(simulated, results_directory, tmp_path):
    files, steps = simulated / "mstar_raw" / "15_DEG", ["render", DIMMING_STEP]
    path, scores = run_experiment(simulated, results_directory, steps, steps)
    with pytest.raises(saraug.InputError, match="test_recognizer:dim_chips.*trust"):
        saraug.load(path).predict(files)
    assert_predictions_match(
        predict_with_command(tmp_path, path, files, "--trust", "test_recognizer:dim_chips"), scores
    )
    with pytest.raises(SystemExit, match="`custom`, which ONNX cannot hold"):
        main(["export", str(path), str(tmp_path / "m.onnx")])
    path, scores = run_experiment(simulated, results_directory, steps)
    assert_predictions_match(saraug.load(path).predict(files), scores)


def test_a_model_of_histogram_matched_chips_raises_for_unmatched_chips(simulated, results_directory):
    steps = [{"match_tone": {"like": "ships"}}]
    path, _ = run_experiment(simulated, results_directory, steps, steps)
    with pytest.raises(saraug.InputError, match="lacks the step `match_tone`"):
        saraug.load(path).predict(simulated / "mstar_raw" / "15_DEG")


def test_python_and_the_workflow_train_the_same_model(simulated, raw, tmp_path):
    values = {"epochs": 1, "min_epoch_chips": 64, "crop_px": 32, "noise": 0.05}
    sets = {"plain": {"chips": "train", "outliers": "ships"}}
    config = create_small_config(
        simulated, tmp_path, recipe="default", overrides={"all": values}, objectives=["oe"], train_sets=sets
    )
    workflow_model = read_model(sorted((build_results(config | {"seeds": 2}) / "models").iterdir())[1])
    ships = saraug.read_chips(simulated / "ships", boxes=True, size_px=64)
    python_model = saraug.train(raw, outliers=ships, seed=1, **values)
    assert all(
        torch.equal(tensor, workflow_model.weights[name]) for name, tensor in python_model.layers.state_dict().items()
    )
    assert python_model.card.threshold.score == pytest.approx(workflow_model.metadata.threshold.score, abs=1e-4)


def test_the_threshold_is_set_on_the_measured_chips_and_not_on_their_copies(simulated, raw, results_directory):
    path, _ = run_experiment(simulated, results_directory, [{"contrast": {"gammas": [0.7, 0.4]}}])
    for model in (saraug.load(path), saraug.train(saraug.vary_contrast(raw, gammas=[0.4, 1]), **SHORT_RECIPE)):
        is_held_out = [f"measurement {source}" not in model.card.training.seen for source in raw.source.values]
        assert model.card.threshold.calibration_chips == sum(is_held_out)
        assert model.card.threshold.score == pytest.approx(model.predict(raw).ood_score[is_held_out].min(), abs=1e-3)


def test_outliers_go_through_the_preprocessing_and_the_augmentation(raw, clutter, monkeypatch):
    captured = []
    monkeypatch.setattr(
        trainer, "fit_network", lambda _, __, data, *___: captured.append(data) or [{"steps": 1, "accuracy": 0}]
    )
    fresh = {"shift_px": 2, "speckle_share": 0.5, "clutter_pool": clutter}
    saraug.train(
        saraug.segment(saraug.render(raw, "decibel")), outliers=raw, **SHORT_RECIPE | fresh | {"validation_fraction": 0}
    )
    batches = []
    for source in (captured[0].load_images, captured[0].load_outliers):
        torch.manual_seed(0)
        batches.append(source(torch.arange(36)))
    assert torch.equal(*batches)


def test_the_model_reads_new_files_with_its_box_settings(simulated, tmp_path):
    ships = saraug.read_chips(simulated / "ships", boxes=True, size_px=40)
    model = saraug.train(ships.assign_coords(label=("chip", np.array(["a", "b"] * 6, object))), **SHORT_RECIPE)
    np.testing.assert_allclose(model.predict(simulated / "ships").ood_score, model.predict(ships).ood_score)
    first = simulated / "ships" / ships.file.values[0]
    assert model.predict(first).ood_score.item() == pytest.approx(model.predict(ships).ood_score[0], abs=0.01)
    shutil.copy(first, tmp_path)
    with pytest.raises(saraug.InputError, match="has no box file"):
        model.predict(tmp_path)


@pytest.mark.parametrize("network", [name for name in MODELS if name != "compact"])
def test_every_network_exports(raw, tmp_path, network):
    saraug.train(raw, model=network, **SHORT_RECIPE | {"epochs": 1, "crop_px": 64, "detector": "softmax"}).save(
        tmp_path / "m"
    )
    assert_onnx_agrees(tmp_path / "m", raw.isel(chip=[0, 20]), tmp_path)


def test_a_corrupt_model_file_raises_with_its_name(model, tmp_path):
    model.save(tmp_path / "m")
    data = (tmp_path / "m").read_bytes()
    flipped = data[:-5000] + bytes([data[-5000] ^ 1]) + data[-4999:]
    for corrupt in (
        b"",
        data[:-1],
        data[:200],
        flipped,
        data.replace(b"alpha", b"alphb"),
        data.replace(b"checksum", b"checksun"),
    ):
        (tmp_path / "m").write_bytes(corrupt)
        with pytest.raises(saraug.InputError, match="m cannot be read as a saraug model"):
            saraug.load(tmp_path / "m")


def test_only_an_earlier_output_of_the_same_kind_is_overwritten(model, raw, tmp_path):
    saraug.export_chips(raw.isel(chip=[0, 1]), tmp_path / "chips", "npz")
    saved, chips = tmp_path / "m.safetensors", tmp_path / "chips"
    writers = {
        saved: model.save,
        tmp_path / "p.csv": lambda path: main(["predict", str(saved), str(chips), "-o", str(path)]),
        tmp_path / "m.onnx": lambda path: main(["export", str(saved), str(path)]),
    }
    for output, write in writers.items():
        write(output)
        write(output)
    (tmp_path / "notes.csv").write_text((tmp_path / "p.csv").read_text().replace("decision", "decision,checked"))
    files = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for output, write in writers.items():
        for protected_path in set(files) - {output}:
            with pytest.raises((saraug.InputError, SystemExit), match="exists and is not"):
                write(protected_path)
    assert {path: path.read_bytes() for path in files} == files


def test_each_class_is_exported_to_a_separate_directory(tmp_path):
    labels = ["танк", "авто", "坦克", "टैंक", "a/b", "a:b", "..", "masks", "Ж" * 200, "Ж" * 201]
    saraug.export_chips(saraug.as_chips(np.random.default_rng(0).random((10, 8, 8)), labels), tmp_path / "out")
    directories = {path.name.casefold() for path in (tmp_path / "out").iterdir() if path.is_dir()}
    assert len(directories) == 10 and directories > set(labels[:4])
    assert list(saraug.read_chips(tmp_path / "out").label.values) == labels
