import math

import numpy as np
import pytest
import saraug
import torch
from saraug.formats.mask import TARGET
from saraug.learning.networks.compact import ASPECT_COUNT, TARGET_MEDIAN, AspectMarginalization, MedianNormalization
from saraug.learning.training.aspects import compute_principal_axis_angles


def build_rectangle_masks(angles_deg, size_px=64, half_length_px=16):
    rows, columns = np.mgrid[:size_px, :size_px] - size_px // 2
    angles = np.radians(angles_deg)[:, None, None]
    lengthwise, crosswise = (
        rows * np.cos(angles) + columns * np.sin(angles),
        columns * np.cos(angles) - rows * np.sin(angles),
    )
    return ((abs(lengthwise) <= half_length_px) & (abs(crosswise) <= 5)).astype(np.uint8) * TARGET


def test_the_principal_axis_of_a_rectangle_is_translation_invariant():
    angles_deg = [-70, -20, 10, 50]
    masks = np.roll(build_rectangle_masks(angles_deg), (3, -5), (1, 2))
    np.testing.assert_allclose(
        compute_principal_axis_angles(torch.from_numpy(masks)), np.radians(angles_deg), atol=0.02
    )
    assert compute_principal_axis_angles(torch.zeros(1, 8, 8)).isfinite().all()


def test_median_normalization_removes_a_gain_and_accepts_a_black_chip():
    images = torch.rand(3, 1, 64, 64) * 0.4
    bright, dim = ((MedianNormalization()(batch * 2 - 1) + 1) / 2 for batch in (images * 2, images))
    torch.testing.assert_close(bright, dim)
    np.testing.assert_allclose(np.median(dim.flatten(1), 1), TARGET_MEDIAN, rtol=0.15)
    assert (MedianNormalization()(-torch.ones(1, 1, 16, 16)) == -1).all()


def test_training_learns_aspects_and_predicts_classes():
    generator = np.random.default_rng(0)
    angles, labels = generator.uniform(0, 180, 72), np.arange(72) % 2
    masks = np.where(labels[:, None, None], build_rectangle_masks(angles, 32, 13), build_rectangle_masks(angles, 32, 9))
    chips = saraug.as_chips(np.where(masks, 0.8, generator.rayleigh(0.1, masks.shape)).clip(0, 1), labels)
    chips = chips.assign(mask=(chips.image.dims, masks))
    fresh = {"auto": False, "swap_share": 0.1, "turn_deg": 20}
    model = saraug.train(chips, epochs=4, min_epoch_chips=640, batch_size=32, crop_px=32, fresh=fresh)
    with torch.no_grad():
        joint = model.layers.head[:-1](model.layers.stages(model.inputs(chips) * 2 - 1))
    by_class = joint.softmax(1).unflatten(1, (2, ASPECT_COUNT))
    torch.testing.assert_close(AspectMarginalization()(joint).softmax(1), by_class.sum(2))
    predicted_angles = by_class[np.arange(72), labels].argmax(1) * math.pi / ASPECT_COUNT
    assert np.cos(2 * (predicted_angles.numpy() - np.radians(angles))).mean() > 0.85
    assert (model.predict(chips)["class"] == labels).mean() == pytest.approx(1, abs=0.05)
    doubled_chips = saraug.as_chips(np.concatenate([chips.image, chips.image[:, ::-1]]), np.tile(labels, 2))
    doubled_chips = doubled_chips.assign(mask=(doubled_chips.image.dims, np.concatenate([masks, masks[:, ::-1]])))
    assert (
        saraug.train(doubled_chips, epochs=1, min_epoch_chips=1, crop_px=32, fresh=fresh).card.network == "compact_deep"
    )


@pytest.mark.parametrize(("chips_per_class", "offset"), [(3, 1.2), (10, 0.6), (20, 0)])
def test_the_threshold_has_a_few_shot_offset(chips_per_class, offset):
    generator = np.random.default_rng(0)
    masks = build_rectangle_masks(generator.uniform(0, 180, 2 * chips_per_class), 32, 10)
    chips = saraug.as_chips(generator.random(masks.shape) * (0.2 + 0.8 * masks), [0, 1] * chips_per_class)
    chips = chips.assign(mask=(chips.image.dims, masks))
    model = saraug.train(chips, epochs=1, min_epoch_chips=1, crop_px=32)
    held_out = model.detector.held_out_scores.numpy()
    assert (held_out + offset >= model.card.threshold.score).mean() >= 0.95
    assert model.card.threshold.score == pytest.approx(np.sort(held_out)[len(held_out) // 20] + offset, abs=0.01)
