"""Explanations of predictions: the nearest training chips and the attribution maps."""

import shutil
import zlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import saraug
import torch
from helpers import build_results, create_small_config
from saraug.chips.storage import Chips
from saraug.cli import main
from saraug.commands import explain as explain_command
from saraug.evaluation.explaining import compute_integrated_gradients
from saraug.evaluation.explanations import Explanations
from saraug.learning import embedding_index
from saraug.learning.embedding_index import TrainingEmbeddingIndex


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory, simulated):
    directory = tmp_path_factory.mktemp("explained")
    config = create_small_config(simulated, directory, overrides={"threshold": True})
    shutil.copytree(build_results(config), directory, dirs_exist_ok=True)
    return directory


@pytest.fixture
def model_path(results_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return next((results_directory / "models").iterdir())


def run_predict_explain(model_path, chips, output="out.csv"):
    with mock.patch("os.cpu_count", return_value=1):
        main(["predict", str(model_path), str(chips), "--explain", "-o", output])
    return pd.read_csv(output)


def test_attribution_peaks_on_the_discriminative_patch():
    """Both classes also contain a brighter patch, on which a map of pixel intensity alone would peak."""
    generator, labels = np.random.default_rng(0), np.arange(96) % 2
    images = generator.uniform(0.2, 0.4, (96, 32, 32)).astype(np.float32)
    images[:, 13:19, 13:19] = 1
    images[labels == 0, 4:9, 4:9] = images[labels == 1, 22:27, 23:28] = 0.8
    recognizer = saraug.train(images, labels, recipe="paper", model="smpl", epochs=8, batch_size=16, crop_px=32)
    attributions = compute_integrated_gradients(
        recognizer, recognizer.inputs(images[:10]), torch.from_numpy(labels[:10])
    )
    peaks = np.array([np.unravel_index(attribution.argmax(), attribution.shape) for attribution in attributions])
    assert np.abs(peaks - np.array([(6, 6), (24, 25)])[labels[:10]]).max() <= 3


def test_training_chip_is_its_nearest_neighbour_and_predictions_are_unchanged(model_path, simulated, tmp_path):
    chips = simulated / "mstar_raw" / "17_DEG"
    table = run_predict_explain(model_path, chips)
    assert all(file.endswith(nearest) for file, nearest in zip(table.file, table.nearest_file, strict=True))
    assert table.nearest_similarity.min() > 0.99
    assert list(table["class"]) == list(saraug.load(model_path).predict(chips)["class"])
    assert (tmp_path / "out-explained.html").read_text().count("<img") == 36 * 5


def test_moved_model_lists_neighbours_and_model_without_index_shows_attributions(model_path, simulated, tmp_path):
    chips, page_path = simulated / "mstar_raw" / "15_DEG", tmp_path / "out-explained.html"
    names = run_predict_explain(model_path, chips).nearest_file
    shutil.copy(model_path, "moved")
    assert list(run_predict_explain("moved", chips).nearest_file) == list(names)
    assert page_path.read_text().count("<img") == 36 * 2 and names[0] in page_path.read_text()
    replace(saraug.load(model_path), references={}).save("without_index")
    assert run_predict_explain("without_index", chips).nearest_file.isna().all()
    assert page_path.read_text().count("<img") == 36 * 2


def test_page_shows_least_confident_chips_and_does_not_overwrite_unrelated_files(
    model_path, simulated, tmp_path, monkeypatch
):
    monkeypatch.setattr(explain_command, "MAX_SHOWN_CHIPS", 5)
    shutil.copytree(simulated / "mstar_raw" / "15_DEG", tmp_path / "<b>")
    table, html = run_predict_explain(model_path, tmp_path / "<b>"), (tmp_path / "out-explained.html").read_text()
    is_shown = table.file.map(lambda file: file.partition("<b>")[2] in html)
    assert is_shown.sum() == 5 and table.confidence[is_shown].max() <= table.confidence[~is_shown].min()
    assert "/<b>/" not in html
    (tmp_path / "unrelated-explained.html").write_text("unrelated")
    with pytest.raises(SystemExit, match="unrelated-explained.html exists"):
        run_predict_explain(model_path, tmp_path / "<b>", "unrelated.csv")
    assert (tmp_path / "unrelated-explained.html").read_text() == "unrelated"
    assert not (tmp_path / "unrelated.csv").exists()


def test_model_with_store_path_outside_the_store_is_rejected(model_path, simulated):
    recognizer = saraug.load(model_path)
    text = zlib.decompress(recognizer.references["names"].numpy().tobytes()).replace(b'"stores":["', b'"stores":["../')
    names = torch.frombuffer(bytearray(zlib.compress(text)), dtype=torch.uint8)
    replace(recognizer, references={**recognizer.references, "names": names}).save("edited")
    with pytest.raises(SystemExit, match="edited cannot be read as a model that names its training chips"):
        run_predict_explain("edited", simulated / "mstar_raw")


def test_embedding_index_is_capped_and_retains_a_rare_class(model_path, raw, monkeypatch):
    monkeypatch.setattr(embedding_index, "MAX_CHIPS", 10)
    chips = Chips([raw])
    rows = chips.table[(chips.table.label != "bravo") | (chips.table.groupby("label").cumcount() < 2)]
    index = TrainingEmbeddingIndex.from_chips(saraug.load(model_path), chips, rows)
    assert sorted(index.catalog.labels) == ["alpha"] * 4 + ["bravo"] * 2 + ["charlie"] * 4
    assert index.embeddings.nbytes <= 32 * 10


def test_stored_explanations_hold_the_most_confident_errors_and_matching_images(
    results_directory, model_path, simulated
):
    [scores_directory] = (results_directory / "store" / "scores").iterdir()
    scores = pd.read_csv(scores_directory / "scores.csv")
    explanations = Explanations.load(scores_directory / "errors-test.npz")
    errors = scores[scores.label != scores.predicted]
    assert set(explanations.files) == set(
        scores.loc[errors.groupby("block").confidence.idxmax()].nlargest(8, "confidence").file
    )
    assert explanations.nearest_labels[:, -2:].T.tolist() == [list(explanations.predicted), list(explanations.labels)]
    recognizer = saraug.load(model_path)
    for files, images in (
        (explanations.files, explanations.images),
        (explanations.nearest_files[0], explanations.nearest_images[0]),
    ):
        for file, image in zip(files, images, strict=True):
            np.testing.assert_allclose(image / 255, recognizer.inputs(simulated / "mstar_raw" / file)[0, 0], atol=0.003)
    assert (results_directory / "figures" / "study-plain-errors.png").exists()
