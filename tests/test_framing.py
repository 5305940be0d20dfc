"""The input frame contains whole objects, and an invalid file fails only its own prediction."""

import numpy as np
import pandas as pd
import pytest
import saraug
from chip_files import create_parent_directories, make_speckle_image, write_image
from saraug.chips.framing import Frame, choose_frame
from saraug.chips.storage import Chips
from saraug.cli import main

SHORT_TRAINING = {"epochs": 4, "min_epoch_chips": 192, "validation_fraction": 0.2}


def make_long_object(seed, label, shape):
    """The classes differ only at the object's ends, at least 50 pixels from the centre."""
    levels = make_speckle_image(seed, shape, (8, shape[1] - 10))
    if label == "winged":
        levels[4:-4, 5:13] = levels[4:-4, -13:-5] = 220
    return levels


@pytest.fixture(scope="module", params=["one size", "cut tight"])
def long_objects(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("long")
    for index in range(40):
        label = ("plain", "winged")[index % 2]
        shape = (140, 140) if request.param == "one size" else (40 + index, 130 + index // 2)
        write_image(
            root / ("new" if index >= 32 else "chips") / label / f"{index}.png", make_long_object(index, label, shape)
        )
    saraug.train(saraug.read_chips(root / "chips"), **SHORT_TRAINING).save(root / "model.safetensors")
    return root


def test_the_frame_is_stored_and_every_interface_uses_it(long_objects, tmp_path):
    model = saraug.load(long_objects / "model.safetensors")
    assert model.card.preprocessing.window_px >= 130 and model.card.preprocessing.crop_px == 96
    by_file = model.predict(long_objects / "new")
    assert list(by_file["class"]) == ["plain"] * 4 + ["winged"] * 4
    chips = saraug.read_chips(long_objects / "new", size_px=model.card.preprocessing.read_shape[0])
    np.testing.assert_allclose(model.predict(chips).confidence, by_file.confidence, atol=1e-4)
    main(["export", str(long_objects / "model.safetensors"), str(tmp_path / "model.onnx")])
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    logits = session.run(["logits"], {"chips": chips.image.values[:, None]})[0]
    np.testing.assert_allclose(logits, model.network(model.inputs(chips)), atol=1e-3)


def test_invalid_files_get_an_error_row_and_a_nonzero_exit_status(long_objects, tmp_path):
    write_image(tmp_path / "new/good.png", make_long_object(0, "winged", (140, 140)))
    write_image(tmp_path / "new/tiny.png", make_speckle_image(0, (6, 6), (2, 2)))
    write_image(tmp_path / "new/scene.png", np.tile(make_speckle_image(0), (5, 5)))
    create_parent_directories(tmp_path / "new/broken.png").write_text("no")
    with pytest.raises(SystemExit, match="No prediction for 3 of the files"):
        main(["predict", str(long_objects / "model.safetensors"), str(tmp_path / "new"), "-o", str(tmp_path / "p.csv")])
    rows = pd.read_csv(tmp_path / "p.csv", index_col="file").rename(lambda file: file.rpartition("/")[2])
    assert rows["class"].dropna().to_dict() == {"good.png": "winged"}
    for name, reason in (
        ("tiny", "6 pixels across"),
        ("scene", "a scene and not a chip"),
        ("broken", "cannot be read"),
    ):
        assert rows.decision[f"{name}.png"].startswith("error: ") and reason in rows.decision[f"{name}.png"]


def choose_test_frame(chips):
    source = Chips([chips])
    return choose_frame(source, source.table)


def test_vehicles_use_the_default_crop_and_small_chips_their_full_size(raw, masked):
    assert choose_test_frame(raw) == choose_test_frame(masked) == Frame(64)
    assert choose_test_frame(saraug.as_chips([make_speckle_image(0, (40, 40))], ["a"])) == Frame(40)
    with pytest.raises(saraug.InputError, match="scenes and not chips"):
        choose_test_frame(saraug.as_chips([np.tile(make_speckle_image(0), (7, 7))], ["a"]))


@pytest.mark.parametrize("name", ["mstar_raw", "mstar_jpeg", "mstar_jpeg_dark", "sample", "approx_sample"])
def test_real_vehicles_use_the_default_crop(real, name):
    assert choose_test_frame(saraug.read_chips(real / name, depressions=15, size_px=128)) == Frame(64)
