"""Clutter transfer, clutter pools, probes, background balancing and segmentation."""

import numpy as np
import pytest
import saraug
from saraug.augment.probe import hide_target
from saraug.chips.intensity import measure_background_level
from saraug.settings.steps import Probe


@pytest.fixture(scope="module")
def complex_masked(raw, masked):
    return raw.assign(mask=masked["mask"].variable)


@pytest.mark.parametrize("name", ["masked", "complex_masked"])
@pytest.mark.parametrize("grey_pool", [False, True])
def test_transfer_keeps_foreground_and_replaces_all_background(request, clutter, name, grey_pool):
    chips = request.getfixturevalue(name)
    pool = saraug.render(clutter, "linear") if grey_pool else clutter
    is_foreground = chips["mask"].values > 0
    transferred = saraug.transfer_clutter(chips, pool, copies=2, signal_to_clutter_db=12).image.values
    # If any original background pixel remained, changing that background would change the result.
    scrambled = chips.assign(image=chips.image.where(is_foreground, 0.123).astype(chips.image.dtype))
    np.testing.assert_array_equal(
        saraug.transfer_clutter(scrambled, pool, copies=2, signal_to_clutter_db=12).image, transferred
    )
    first, second = transferred.reshape(2, *is_foreground.shape)
    assert transferred.dtype == chips.image.dtype and (first != second).any((1, 2)).all()
    for copy in (first, second):
        np.testing.assert_array_equal(copy[is_foreground], chips.image.values[is_foreground])


def test_rendered_clutter_is_pasted_unscaled(masked, clutter):
    pool = saraug.render(clutter.isel(chip=[30]), "linear")
    transferred = saraug.transfer_clutter(masked, pool)
    np.testing.assert_array_equal(transferred.image, np.where(masked["mask"] > 0, masked.image, pool.image.values[0]))
    assert set(transferred.clutter_source.values) == {"hb90001"} and (transferred.source == masked.source).all()


def test_transfer_meets_signal_to_clutter_ratio(complex_masked, clutter):
    transferred = saraug.transfer_clutter(complex_masked, clutter, signal_to_clutter_db=9)
    power = abs(transferred.image) ** 2
    target, background = (power.where(transferred["mask"] == value).mean(["range", "cross_range"]) for value in (1, 0))
    np.testing.assert_allclose(10 * np.log10(target / background), 9, atol=1e-3)


def test_complex_clutter_is_scaled_to_chip_background_level(complex_masked, clutter):
    transferred = saraug.transfer_clutter(complex_masked, clutter.assign(image=clutter.image * 1000), copies=8)
    level_before, level_after = (
        abs(chips.image).where(chips["mask"] == 0).mean() for chips in (complex_masked, transferred)
    )
    assert float(level_after / level_before) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_train_and_test_pools_have_disjoint_scenes(clutter, seed):
    train, test = saraug.split_clutter(clutter, count=40, seed=seed)
    assert train.sizes["chip"] + test.sizes["chip"] == 40 and min(train.sizes["chip"], test.sizes["chip"]) > 8
    assert not set(train.scene.values) & set(test.scene.values)


def test_pool_samples_categories_evenly_and_splits_by_tile(clutter):
    files = [f"C{1 + (n >= 80) + (n >= 90)}/tile{n // 2}/{n}.png" for n in range(100)]
    chips = clutter.drop_vars("scene").assign_coords(file=("chip", np.array(files, object)))
    train, test = ([name.split("/") for name in pool.file.values] for pool in saraug.split_clutter(chips, count=24))
    assert sorted(parts[0] for parts in train + test) == ["C1"] * 8 + ["C2"] * 8 + ["C3"] * 8
    assert not {parts[1] for parts in train} & {parts[1] for parts in test}


def test_small_pool_and_missing_masks_raise_input_error(clutter, raw):
    with pytest.raises(saraug.InputError, match="too small to split.*hb90000"):
        saraug.split_clutter(clutter.isel(chip=slice(25)), count=10)
    with pytest.raises(saraug.InputError, match="needs 175 chips, and there are 100"):
        saraug.split_clutter(clutter)
    with pytest.raises(saraug.InputError, match="alpha/hb00013 has none.*segment"):
        saraug.transfer_clutter(raw, clutter)


@pytest.mark.parametrize("keep", ["background", "outline"])
def test_probe_is_independent_of_foreground_pixels(masked, keep):
    altered = masked.assign(image=masked.image.where(masked["mask"] == 0, 0.5))
    images = hide_target(masked, Probe(keep=keep)).image.values
    np.testing.assert_array_equal(images, hide_target(altered, Probe(keep=keep)).image)
    assert (images[:, 32, 32] == 0).all() == (keep == "outline")


def test_balance_equalizes_background_levels(masked):
    uneven = masked.assign(image=masked.image * np.linspace(0.2, 1, 36, dtype="f4")[:, None, None])
    np.testing.assert_allclose(
        measure_background_level(saraug.balance(uneven, level=0.15).image.values), 0.15, rtol=0.03
    )


def test_real_pool_split_and_segmentation_overlap(real):
    train, test = saraug.split_clutter(saraug.read_chips(real / "clutter"))
    assert train.sizes["chip"] + test.sizes["chip"] == 175 and not set(train.label.values) & set(test.label.values)
    directory = next((real / "mstar_jpeg").glob("*CD2/17_DEG/COL2/SCENE1/2S1"))
    chips = saraug.read_chips(directory, masks=real / "sarbake", size_px=128)
    expected, actual = chips["mask"].values > 0, saraug.segment(chips)["mask"].values > 0
    assert np.mean((expected & actual).sum((1, 2)) / (expected | actual).sum((1, 2))) > 0.7


def test_failed_mask_is_replaced_and_many_failures_raise(masked):
    images = masked.image.values.copy()
    images[3] = np.roll(images[3], 30, 1)
    masks = saraug.segment(masked.assign(image=(masked.image.dims, images)))["mask"].values
    assert list(np.flatnonzero((masks != 0).all((1, 2)))) == [3]
    with pytest.raises(saraug.InputError, match="fails on 3. of 36 chips.*`masks`"):
        saraug.segment(masked.roll(cross_range=30))


def test_segmentation_raises_on_real_aircraft(real):
    with pytest.raises(saraug.InputError, match="`segment` fails on"):
        saraug.segment(saraug.read_chips(real / "aircraft", size_px=64, enlarge=True))
