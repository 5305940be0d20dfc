"""Training, prediction and augmentation through the Python API."""

import sys

import numpy as np
import pandas as pd
import pytest
import saraug
import torch

SHORT_RUN = {"recipe": "paper", "epochs": 2, "batch_size": 16, "crop_px": 32, "validation_fraction": 0.25}


@pytest.fixture(scope="module")
def model(raw):
    return saraug.train(raw, **SHORT_RUN)


def test_all_supported_pixel_formats_give_the_same_predictions(masked):
    pixels = np.rint(255 * masked.image.values).astype(np.uint8)
    labels = np.array([2, 10, 7]).repeat(12)
    model = saraug.train(saraug.as_chips(pixels, torch.from_numpy(labels)), **SHORT_RUN)
    expected, tensor = model.predict(pixels), torch.from_numpy(pixels / 255).float()
    assert model.classes == [2, 7, 10] and expected["class"].dtype.kind == "i"
    for inputs in (
        pixels / 255,
        pixels.astype(float),
        pixels[..., None],
        list(pixels),
        tensor[:, None].requires_grad_(),
        masked,
    ):
        pd.testing.assert_frame_equal(model.predict(inputs), expected, atol=1e-4)
    pd.testing.assert_frame_equal(model.predict(pixels[0]), expected[:1], atol=1e-3)
    invalid_inputs = {"run from -": tensor * 2 - 1, "NaN": pixels * np.nan, "one channel": np.ones((2, 3, 64, 64))}
    invalid_inputs |= {"reach 2.5": pixels / 102, "at least one chip": pixels[:0], "smaller than": pixels[:, :20, :20]}
    for message, inputs in invalid_inputs.items():
        with pytest.raises(saraug.InputError, match=message):
            model.predict(inputs)
    with pytest.raises(saraug.InputError, match="36 chips, and labels of shape"):
        saraug.as_chips(pixels, labels[1:])


def test_chip_dataset_agrees_with_network_and_predict(model, raw):
    dataset, expected = saraug.ChipDataset(raw, 32), model.predict(raw)
    np.testing.assert_allclose(model.network(dataset.images).softmax(1).amax(1), expected.confidence, atol=1e-6)
    for inputs in (dataset, np.abs(raw.image.values), saraug.render(raw).image.values):
        pd.testing.assert_frame_equal(model.predict(inputs), expected, atol=1e-4)


def test_train_accepts_a_chip_dataset(raw):
    assert saraug.train(saraug.ChipDataset(raw, 32), **SHORT_RUN).classes == ["alpha", "bravo", "charlie"]


def test_calibrate_returns_a_new_recognizer_and_ignores_unknown_classes(model, raw):
    before = model.card
    labels = np.where(np.arange(36) < 20, raw.label.values, "unknown_class")
    calibrated = model.calibrate(raw.assign_coords(label=("chip", labels)), tpr=0.5)
    assert model.card == before and (calibrated.predict(raw).decision[:20] == "accept").sum() == 10


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"epoch": 2}, "Did you mean 'epochs'"),
        ({"model": "resnet"}, "Did you mean 'resnet18'"),
        ({"objective": "oe"}, "`outliers` go with"),
        ({"device": "gpu"}, "`device` is gpu"),
    ],
)
def test_train_names_an_invalid_keyword(raw, values, message):
    with pytest.raises(saraug.InputError, match=message):
        saraug.train(raw, **values)


def test_train_and_load_preserve_global_torch_state(raw, model, tmp_path):
    torch.set_num_threads(3)
    torch.set_flush_denormal(False)
    state = torch.get_rng_state()
    with torch.no_grad():
        saraug.train(raw, **SHORT_RUN).save(tmp_path / "m")
    loaded = saraug.load(tmp_path / "m")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    assert torch.equal(torch.get_rng_state(), state) and threads == 3 and sys.float_info.min / 2 > 0
    assert loaded.card == model.card and loaded.card.network == "compact"
    pd.testing.assert_frame_equal(loaded.predict(raw), model.predict(raw))


def test_augment_keeps_shape_and_range_and_is_identity_in_eval_mode():
    torch.manual_seed(0)
    batch = torch.rand(8, 1, 40, 33)
    before, augmented = batch.clone(), saraug.Augment()(batch)
    assert augmented.shape == batch.shape and augmented.min() >= 0 and augmented.max() <= 1
    assert torch.equal(batch, before) and not torch.equal(augmented, batch) and saraug.Augment().eval()(batch) is batch
    torch.testing.assert_close(saraug.Augment("paper", gamma=[2, 2])(batch), batch**2)
    impulses = torch.zeros(400, 1, 16, 16).index_put((torch.arange(400), *torch.tensor([0, 8, 8])), torch.tensor(1.0))
    positions = saraug.Augment("paper", shift_px=1)(impulses).nonzero()[:, 2:].unique(dim=0)
    assert positions.tolist() == [[row, column] for row in (7, 8, 9) for column in (7, 8, 9)]
    with pytest.raises(saraug.InputError, match="0..1"):
        saraug.Augment()(batch * 2 - 1)
