"""The physical augmentations, as cached steps and as online transforms."""

import math

import numpy as np
import pytest
import saraug
import torch
from saraug.augment.pipeline import apply_step, parse_step
from saraug.chips.framing import Frame
from saraug.chips.model import DIMS, join_chips
from saraug.chips.storage import Chips
from saraug.formats.mask import SHADOW, TARGET
from saraug.learning.training.affine_crop import DeviceChips
from saraug.learning.training.augmentation import OnlineAugmentation
from saraug.learning.training.batch_augmenter import BatchAugmenter
from saraug.learning.training.clutter import PoolClutter
from saraug.learning.training.sampling import TrainValSplit
from saraug.settings.learning import OnlineAugmentationConfig, Recipe

CPU = torch.device("cpu")


def run_step(chips, name, **settings):
    return join_chips(apply_step([chips], parse_step({name: settings})))


def build_augmenter(chips, pool=None, crop_px=64, **values):
    split, recipe = (
        TrainValSplit(dataset := Chips([chips]), None, dataset.table, None),
        Recipe(fresh=OnlineAugmentationConfig(**values)),
    )
    torch.manual_seed(0)
    return OnlineAugmentation(
        split, pool, recipe, Frame(crop_px), chips.attrs["scale"].replace("linear", "qpm"), CPU
    ).training_augmenter


def make_box_chips(clutter_levels=(0.3,), depression=17.0):
    """Return one chip per value of `clutter_levels`: a target of 40 rows and a shadow of 36, on uniform clutter."""
    masks = np.zeros((len(clutter_levels), 128, 128), np.uint8)
    masks[:, 44:84, 54:74], masks[:, 8:44, 54:74] = TARGET, SHADOW
    images = np.choose(masks, [np.float32(clutter_levels)[:, None, None], np.float32(0.9), np.float32(0.05)])
    chips = saraug.as_chips(
        images, ["box"] * len(clutter_levels), scale="qpm", depression=[depression] * len(clutter_levels)
    )
    return chips.assign(mask=(DIMS, masks))


def test_steeper_depression_scales_target_by_cosines_and_shadow_by_sines():
    steep = run_step(make_box_chips(depression=30), "depression", to_deg=[60])
    column = steep.image.values[0, :, 64]
    assert (column > 0.8).sum() == pytest.approx(40 / math.sqrt(3), abs=1)
    assert (column < 0.1).sum() == pytest.approx(36 / math.sqrt(3), abs=1)
    assert np.array_equal(steep["mask"].values == SHADOW, steep.image.values < 0.1) and steep.depression == 60
    with pytest.raises(saraug.InputError, match="from_deg"):
        run_step(make_box_chips(depression=np.nan), "depression", to_deg=[30])
    assert run_step(make_box_chips(depression=np.nan), "depression", to_deg=[60], from_deg=30).image.equals(steep.image)


def test_depression_moves_complex_scatterers_and_keeps_their_width(raw):
    def render_points(rows):
        """Return point scatterers at `rows`, as explicit sums over the band with no window."""
        frequencies = np.arange(-20, 21) / 64
        range_response, cross_range_response = (
            np.exp(2j * np.pi * np.subtract.outer(np.arange(64) - 32, positions)[..., None] * frequencies).sum((1, 2))
            for positions in (rows, [0])
        )
        return np.outer(range_response, cross_range_response)[None].astype(np.complex64)

    band_hz = 41 / 64 * 299792458 / (2 * 0.2)
    geometry = {"bandwidth_hz": band_hz, "range_spacing_m": 0.2, "cross_range_spacing_m": 0.2, "window": "none"}
    geometry |= {"aperture_deg": np.degrees(band_hz / raw.center_frequency_hz.values[0]), "depression": 1e-3}
    chip = raw.isel(chip=[0]).assign_coords({key: ("chip", [value]) for key, value in geometry.items()})
    chip = chip.assign(image=(DIMS, render_points([-20, 12])), mask=(DIMS, np.full((1, 64, 64), TARGET, np.uint8)))
    actual, expected = run_step(chip, "depression", to_deg=[60]).image.values, render_points([-10, 6])
    assert abs(np.vdot(actual, expected)) / np.linalg.norm(actual) / np.linalg.norm(expected) > 0.97


def test_online_depression_flip_and_gain_match_the_steps(masked):
    indices = torch.arange(masked.sizes["chip"])
    # Automatic masks, or each sample would use one of two mask sources.
    chips = saraug.segment(masked)
    batch = build_augmenter(chips, depression_share=1, depression_deg=(13, 13))(indices)[:, 0]
    steep = run_step(chips, "depression", to_deg=[30])
    # A coordinate halfway between two rows may round either way.
    assert (np.abs(batch.numpy() - steep.image.values)[steep["mask"].values > 0] < 1e-3).mean() > 0.99
    mirrored = run_step(masked, "mirror")
    assert np.array_equal(build_augmenter(masked, mirror_share=1)(indices)[:, 0], mirrored.image.values)
    assert np.array_equal(mirrored.image.values[..., 0], masked.image.values[..., -1])
    gains_db = 40 * (build_augmenter(make_box_chips(), gain_db=3)(torch.zeros(200).long())[:, 0, 0, 0] / 0.3).log10()
    assert -3.01 < gains_db.min() < -2.8 and 2.8 < gains_db.max() < 3.01


@pytest.mark.parametrize("mode", ["qpm", "decibel", "linear"])
def test_gain_of_six_decibels_doubles_magnitudes_on_every_scale(mode):
    rendered = saraug.render(make_box_chips(), mode)
    doubled = saraug.render(run_step(rendered, "gain", decibels=[20 * math.log10(2)]), "linear").image.values[0]
    assert [doubled[0, 0], doubled[64, 64]] == pytest.approx([2 * 0.3**2, 1], rel=1e-4)


def test_shadow_points_away_from_the_radar_after_rotation():
    batch = build_augmenter(make_box_chips(), crop_px=96, turn_deg=30, swap_share=1e-9)(torch.zeros(50).long())[:, 0]

    def measure_slant(region, first, second):
        centroids = (region * torch.arange(96)).sum(2) / region.sum(2)
        return (centroids[:, first] - centroids[:, second]).abs().max()

    assert measure_slant(batch > 0.8, 42, 54) > 5 and measure_slant(batch < 0.1, 6, 18) < 1.5


def test_own_clutter_excludes_the_vehicle_and_serves_as_a_pool():
    chips = make_box_chips((0.2, 0.4))
    chips.image.values[1, :, :10] = 0
    pool = run_step(chips, "own_clutter")
    assert [np.unique(tile).tolist() for tile in pool.image.values] == [[np.float32(0.2)], [np.float32(0.4)]]
    transformed = saraug.transfer_clutter(chips.isel(chip=[0]), pool, copies=2).image.values
    assert (
        sorted(transformed[:, 0, 0]) == pytest.approx([0.2, 0.4]) and (transformed[:, 64, 64] == np.float32(0.9)).all()
    )


def test_swapped_clutter_keeps_the_chip_level_and_terrain_varies_it():
    chips, indices = make_box_chips((0.2, 0.4)), torch.zeros(400).long()
    chips.image.values[1, ::2] *= np.where(chips["mask"].values[1, ::2], 1, 0.5)
    batch = build_augmenter(chips, swap_share=1)(indices)[:, 0]
    background = batch[:, :, :16]
    assert float((background.std((1, 2)) > 0.01).float().mean()) == pytest.approx(0.5, abs=0.08)
    levels_db = 20 * (background.square().mean((1, 2)) / 0.2**2).log10()
    assert 3 < levels_db.abs().max() < 3.6 and (batch[:, 32, 32] == 0.9).all()
    terrain = build_augmenter(make_box_chips(), swap_share=1, terrain_share=1)(indices)[:, 0, :, :16]
    assert terrain.mean((1, 2)).min() < 0.2 and terrain.mean((1, 2)).max() > 0.55 and terrain.std((1, 2)).max() > 0.1


def test_each_chip_is_sampled_from_its_synthesized_poses(raw):
    pair = raw.isel(chip=[0, 20])
    augmenter = build_augmenter(pair, pose_deg=1)
    expected = saraug.synthesize_poses(saraug.fit_phase_history(pair.isel(chip=[1])), [-1, 0, 1], [(0, 0), (0.1, 0.1)])
    torch.manual_seed(0)
    errors = np.abs(augmenter(torch.ones(60).long()).numpy() - saraug.render(expected).image.values).max((2, 3))
    assert errors.min(1).max() < 1e-3 and len(set(errors.argmin(1))) == 6


def test_pool_clutter_keeps_the_vehicle_and_differs_between_batches():
    images, masks = torch.full((4, 1, 20, 20), 2.0), torch.zeros(1, 4, 20, 20, dtype=torch.uint8)
    masks[..., 8:12, 8:12] = TARGET
    pool = saraug.as_chips(torch.rand(3, 1, 30, 30), scale="display")
    chips, clutter = (
        DeviceChips(images, masks, torch.zeros(1, 4, 20)),
        PoolClutter(pool, 16, np.ones(4), "display", CPU, 1),
    )
    augmenter = BatchAugmenter(OnlineAugmentationConfig(shift_px=2), 16, "display", chips, clutter)
    first, second = augmenter(torch.arange(4)), augmenter(torch.arange(4))
    assert first.shape == (4, 1, 16, 16) and ((first == 2).sum((1, 2, 3)) == 16).all()
    assert not torch.equal(first, second)


@pytest.mark.parametrize("mode", ["qpm", "decibel", "linear"])
@pytest.mark.parametrize("pool_mode", [None, "qpm"])
def test_pool_clutter_matches_the_transfer_step_and_its_probability(raw, clutter, mode, pool_mode):
    chips, pool = saraug.segment(saraug.render(raw, mode)), clutter.isel(chip=[0])
    pool = saraug.render(pool, pool_mode) if pool_mode else pool
    transformed, original = (
        torch.from_numpy(dataset.image.values)[:, None] for dataset in (saraug.transfer_clutter(chips, pool), chips)
    )
    indices = torch.arange(len(original)).repeat(8)
    torch.manual_seed(0)
    batch = build_augmenter(chips, Chips([pool]), clutter_share=0.7)(indices)
    is_changed = (batch != original[indices]).flatten(1).any(1)
    torch.testing.assert_close(batch[is_changed], transformed[indices][is_changed].float(), atol=1e-5, rtol=0)
    assert float(is_changed.float().mean()) == pytest.approx(0.7, abs=0.08)


def augment_images(images, **settings):
    torch.manual_seed(0)
    return BatchAugmenter(OnlineAugmentationConfig(**settings), images.shape[-1], "qpm", DeviceChips(images))(
        torch.arange(len(images))
    )


def test_zoom_and_rotation_move_a_point_by_the_configured_amounts():
    offsets = torch.arange(33.0) - 16
    images = torch.exp(-(offsets[:, None] ** 2 + (offsets - 8) ** 2) / 4).expand(200, 1, 33, 33)
    transformed = augment_images(images, zoom=(1.25, 1.25), turn_deg=20)[:, 0]
    rows, columns = ((transformed * axis).sum((1, 2)) / transformed.sum((1, 2)) for axis in (offsets[:, None], offsets))
    torch.testing.assert_close(rows.hypot(columns), torch.full((200,), 10.0), atol=0.2, rtol=0)
    angles = rows.atan2(columns).rad2deg()
    assert -21 < angles.min() < -18 and 18 < angles.max() < 21


def test_random_erasing_changes_one_square():
    images = torch.rand(20, 1, 32, 32)
    changed = augment_images(images, erase_px=7) != images
    assert (changed.sum((1, 2, 3)) == 49).all() and (changed.any(2).sum((1, 2)) == 7).all()


def test_random_speckle_has_exponential_power_and_matches_its_probability():
    images = torch.full((400, 1, 32, 32), 0.3)
    speckled = augment_images(images, speckle_share=0.25)
    is_changed = (speckled != images).flatten(1).any(1)
    power = (speckled[is_changed] / 0.3) ** 4
    assert float(is_changed.float().mean()) == pytest.approx(0.25, abs=0.06)
    assert [power.mean(), power.std(), power.median()] == pytest.approx([1, 1, math.log(2)], abs=0.05)


def test_random_glint_saturates_near_the_vehicle():
    images = torch.full((50, 1, 64, 64), 0.1)
    images[..., 40:44, 20:24] = 0.7
    _, _, rows, columns = (white := augment_images(images, glint_share=1) > 0.9).nonzero().T
    assert white.flatten(1).any(1).all() and (rows - 39).abs().max() < 16 and (columns - 21).abs().max() < 14
    assert augment_images(torch.zeros(2, 1, 64, 64), glint_share=1).isfinite().all()
