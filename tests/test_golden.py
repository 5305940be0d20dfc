"""Files written by released commits must load with the same pixels, classes, decisions and scores."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import saraug
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

GOLDEN_DIRECTORY = Path(__file__).parent / "golden"


def compute_sha256(array):
    return hashlib.sha256(array.tobytes()).hexdigest()


@pytest.fixture(scope="module", params=["bb46e05", "d251340"])
def golden_directory(request, tmp_path_factory):
    """A copy of one commit's files, with the Zarr stores unpacked."""
    directory = shutil.copytree(GOLDEN_DIRECTORY / request.param, tmp_path_factory.mktemp("golden") / request.param)
    shutil.unpack_archive(directory / "stores.zip", directory)
    return directory


def test_chip_set_has_the_same_pixels_and_metadata(golden_directory):
    chips, expected = saraug.open_chips(golden_directory / "chips"), np.load(golden_directory / "expected.npz")
    assert compute_sha256(chips.image.values) == expected["images_sha256"]
    np.testing.assert_array_equal(chips.azimuth.values, expected["azimuths"])
    assert list(chips.label.values) == list(expected["labels"])


def test_estimate_synthesizes_the_same_pose(golden_directory):
    estimate, expected = saraug.open_chips(golden_directory / "estimate"), np.load(golden_directory / "expected.npz")
    assert compute_sha256(estimate.coefficients.values) == expected["coefficients_sha256"]
    poses = saraug.synthesize_poses(estimate, [2], [(0.15, 0)], threads=1)
    np.testing.assert_allclose(poses.image.values, expected["poses"], atol=1e-3 * np.abs(expected["poses"]).max())


def test_model_gives_the_same_predictions_before_and_after_saving_again(golden_directory, tmp_path):
    chips, expected = saraug.open_chips(golden_directory / "chips"), pd.read_csv(golden_directory / "predictions.csv")
    assert list(chips.file.values) == list(expected.file)
    assert set(expected.decision) == {"accept", "reject"}
    model = saraug.load(golden_directory / "model.safetensors")
    model.save(tmp_path / "saved_again.safetensors")
    for recognizer in (model, saraug.load(tmp_path / "saved_again.safetensors")):
        actual = recognizer.predict(chips)
        pd.testing.assert_frame_equal(actual, expected.drop(columns="file"), check_dtype=False, rtol=0, atol=1e-3)


def test_version_1_model_cannot_name_untrusted_code(tmp_path):
    path = GOLDEN_DIRECTORY / "bb46e05" / "model.safetensors"
    with safe_open(path, "numpy") as file:
        metadata = json.loads(file.metadata()["saraug"])
    assert metadata["format_version"] == 1
    save_file(load_file(path), tmp_path / "edited", {"saraug": json.dumps(metadata | {"model": "os:system"})})
    with pytest.raises(saraug.InputError, match="needs the code 'os:system'"):
        saraug.load(tmp_path / "edited")
