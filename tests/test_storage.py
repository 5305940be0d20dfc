"""Chip set storage: size, bit-exact round trips, integrity checks and older format versions."""

import pickle
import shutil

import numpy as np
import pytest
import saraug
import xarray as xr
import zarr
from helpers import build_in_process, create_small_config
from numcodecs import Blosc
from saraug.chips.model import get_chip_table, join_chips, replace_images
from saraug.chips.storage import Chips, write_blocks
from saraug.planning.plan import Plan
from saraug.store.checksums import compute_checksums, is_complete

LEVELS = np.random.default_rng(0).integers(256, size=(150, 64, 64), dtype=np.uint8)


def get_directory_size(directory):
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


def assert_same_bits(chips, expected):
    xr.testing.assert_identical(chips.load(), expected)
    assert chips.image.values.tobytes() == expected.image.values.tobytes()


def write_version_1(chips, path, with_checksums):
    """Write format version 1 with xarray: uncompressed floats in chunks of 64 chips."""
    encoding = {
        "image": {"compressors": None, "chunks": (64, *chips.image.shape[1:])},
        "mask": {"chunks": (64, *chips.image.shape[1:])},
    }
    chips.to_zarr(path, encoding=encoding, consolidated=False, write_empty_chunks=True)
    files = {name: checksum for name, checksum in compute_checksums(path).items() if name != "zarr.json"}
    attrs = {"format_version": 1, "coordinates": " ".join(chips.coords)}
    zarr.open_group(path).attrs.update(attrs | ({"checksums": files} if with_checksums else {}))


@pytest.mark.parametrize("gamma", [None, 0.4, 2.5])
def test_8_bit_images_and_their_tone_curves_use_one_byte_per_pixel(tmp_path, gamma):
    chips = saraug.as_chips(LEVELS)
    chips = saraug.vary_contrast(chips, gammas=[gamma]) if gamma else chips
    saraug.save_chips(chips, tmp_path / "set")
    assert get_directory_size(tmp_path / "set") < 1.1 * LEVELS.size
    assert_same_bits(saraug.open_chips(tmp_path / "set"), chips)


def test_plain_xarray_decodes_stored_8_bit_images(tmp_path):
    saraug.save_chips(saraug.as_chips(LEVELS), tmp_path / "set")
    np.testing.assert_allclose(xr.open_zarr(tmp_path / "set", consolidated=False, chunks=None).image, LEVELS / 255)


@pytest.mark.parametrize("power", [1, 0.5])
@pytest.mark.parametrize("outlier", [0.123, -0.0, np.nan, np.inf, 300, np.nextafter(np.float32(1), 0)])
def test_a_late_pixel_outside_the_palette_round_trips(tmp_path, outlier, power):
    chips = saraug.as_chips(LEVELS)
    images = chips.image.values**power
    images[140, 3, 3] = outlier
    write_blocks(Chips([chips := replace_images(chips, images)]).iter_blocks(size=50), tmp_path / "set")
    assert_same_bits(saraug.open_chips(tmp_path / "set"), chips)


def test_chunk_padding_is_compressed_in_small_sets(raw, tmp_path):
    saraug.save_chips(estimate := saraug.fit_phase_history(raw.isel(chip=[0, 1])), tmp_path / "set")
    assert get_directory_size(tmp_path / "set") < 1.2 * (estimate.image.nbytes + estimate.coefficients.nbytes)


@pytest.mark.parametrize(
    "key",
    [7, -1, slice(60, 131), slice(None, None, -7), slice(0), [149, 3, 3, 70], (5, 6, 7), (slice(64), [9, 2], 4)],
)
@pytest.mark.parametrize("jitter", [0, 1e-3])
def test_lazy_indexing_matches_in_memory_indexing(tmp_path, key, jitter):
    chips = saraug.as_chips(LEVELS / 256 + jitter * np.random.default_rng(0).random(LEVELS.shape))
    saraug.save_chips(chips, tmp_path / "set")
    xr.testing.assert_identical(saraug.open_chips(tmp_path / "set").image[key], chips.image[key])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("with_checksums", [False, True])
@pytest.mark.parametrize("corrupt", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-7])])
def test_format_version_1_round_trips_and_detects_corruption(masked, tmp_path, with_checksums, corrupt):
    write_version_1(masked, tmp_path / "set", with_checksums)
    assert_same_bits(saraug.open_chips(tmp_path / "set"), masked)
    corrupt(tmp_path / "set" / "image/c/0/0/0")
    with pytest.raises(saraug.InputError, match="is corrupt"):
        saraug.open_chips(tmp_path / "set")


def test_format_version_2_opens_with_64_chip_blosc_chunks(raw, tmp_path):
    """The layout of earlier writers: full chunks at Blosc level 0, and the padded last chunk in LZ4."""
    saraug.save_chips(chips := join_chips([raw] * 2), path := tmp_path / "set")
    images, group = chips.image.values, zarr.open_group(path)
    layout = {"chunks": (64, *images.shape[1:]), "compressors": zarr.codecs.BloscCodec(cname="lz4")}
    group.create_array("image", data=images, dimension_names=chips.image.dims, overwrite=True, **layout)
    (path / "image/c/0/0/0").write_bytes(Blosc(clevel=0).encode(images[:64]))
    group.attrs["checksums"] = {
        name: checksum for name, checksum in compute_checksums(path).items() if name != "zarr.json"
    }
    assert_same_bits(saraug.open_chips(path), chips)


@pytest.mark.parametrize("key", [0, slice(3), [0, 2]])
def test_a_partial_read_verifies_the_whole_uncompressed_chunk(tmp_path, key):
    chips = saraug.as_chips(np.ones((130, 128, 128), np.complex64))
    saraug.save_chips(chips, tmp_path / "set")
    xr.testing.assert_identical(saraug.open_chips(tmp_path / "set").image[key], chips.image[key])
    chunk = tmp_path / "set/image/c/0/0/0"
    assert chunk.read_bytes() == chips.image.values[:16].tobytes()
    chunk.write_bytes(chunk.read_bytes()[:-1] + b"\1")
    with pytest.raises(saraug.InputError, match="is corrupt"):
        saraug.open_chips(tmp_path / "set").image[key].load()


def test_an_open_chip_set_is_picklable_and_leaves_the_zarr_config_unchanged(masked, tmp_path):
    pipeline = zarr.config.get("codec_pipeline.path")
    saraug.save_chips(masked, tmp_path / "set")
    assert_same_bits(pickle.loads(pickle.dumps(saraug.open_chips(tmp_path / "set"))), masked)
    assert zarr.config.get("codec_pipeline.path") == pipeline


def test_save_chips_accepts_only_a_new_or_empty_directory(masked, tmp_path):
    saraug.save_chips(masked, tmp_path)
    for path in (tmp_path, tmp_path / "zarr.json"):
        with pytest.raises(saraug.InputError, match="exists and is not empty"):
            saraug.save_chips(masked, path)
    assert_same_bits(saraug.open_chips(tmp_path), masked)


def test_a_selection_stores_indices_is_relocatable_and_detects_a_missing_parent(simulated, tmp_path):
    config = create_small_config(simulated, tmp_path)
    config["chipsets"]["few"] = {"from": "train", "steps": [{"select": {"classes": ["alpha", "bravo"]}}]}
    [selection], [parent] = map(Plan(config).plan_chips, ("few", "raw"))
    expected = saraug.read_chips(simulated / "mstar_raw", depressions=[17], classes=["alpha", "bravo"])
    assert get_directory_size(build_in_process(selection)) < 10_000 and is_complete(selection.path)
    moved = shutil.copytree(selection.store, tmp_path / "moved") / selection.kind / selection.id
    shutil.rmtree(parent.path)
    assert_same_bits(saraug.open_chips(moved), expected)
    assert not is_complete(selection.path)
    with pytest.raises(saraug.InputError, match="is a selection from .* which is missing"):
        saraug.open_chips(selection.path)


@pytest.mark.parametrize("capacity", [0, 40, 150, 999])
def test_join_accepts_any_initial_capacity(capacity):
    chips = saraug.as_chips(LEVELS)
    joined = join_chips(Chips([chips]).iter_blocks(size=13), capacity)
    assert np.array_equal(joined.image, chips.image) and get_chip_table(joined).equals(get_chip_table(chips))


@pytest.mark.parametrize("mode", ["qpm", "decibel", "linear"])
def test_rendering_ignores_zero_padding(raw, mode):
    padded = saraug.as_chips(np.pad(raw.image.values, ((0, 0), (30, 0), (11, 20))))
    assert np.array_equal(saraug.render(padded, mode).image[:, 30:, 11:-20], saraug.render(raw, mode).image)


def test_plain_zarr_reads_stored_arrays(masked, raw, tmp_path):
    for name, chips in (("mask", masked), ("image", join_chips([raw] * 4))):
        write_blocks(Chips([chips]).iter_blocks(size=50), tmp_path / name)
        assert np.array_equal(zarr.open_group(tmp_path / name)[name][:], chips[name])


@pytest.mark.filterwarnings("ignore")
def test_custom_variables_round_trip(raw, tmp_path):
    variables = {"note": ("chip", np.array(list("ab") * 18)), "weight": ("chip", np.arange(36, dtype=">f4"))}
    saraug.save_chips(chips := raw.assign(variables), tmp_path / "set")
    xr.testing.assert_identical(saraug.open_chips(tmp_path / "set").load(), chips)
