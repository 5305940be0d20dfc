"""Reading user-provided directories, manifests and masks, and round trips through exports and the store."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import saraug
import xarray as xr
from chip_files import write_noise_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from saraug.chips.model import get_chip_table
from saraug.chips.splitting import draw_holdout
from saraug.formats.mask import load_mask
from saraug.formats.spreadsheet import unescape_cell, write_rows
from scipy.io import savemat


def test_class_directories_yield_expected_labels_and_pixels(tmp_path):
    pixels_uint16 = write_noise_image(tmp_path / "танк 1" / "a b.TIF", dtype=np.uint16)
    pixels_uint8 = write_noise_image(tmp_path / "Truck" / "b.PNG", 1)
    Image.fromarray(pixels_uint8).convert("RGB").save(tmp_path / "Truck" / "c.png")
    non_square = write_noise_image(tmp_path / "Truck" / "d.png", 2, (24, 16))
    for file_name in (".DS_Store", "Truck/Thumbs.db", "Truck/._b.PNG"):
        (tmp_path / file_name).write_text("unrelated")
    chips = saraug.read_chips(tmp_path)
    assert list(chips.label.values) == ["Truck"] * 3 + ["танк 1"]
    np.testing.assert_allclose(
        chips.image.values[[0, 1, 3]], [pixels_uint8 / 255, pixels_uint8 / 255, pixels_uint16 / 65535], rtol=1e-6
    )
    np.testing.assert_allclose(chips.image.values[2, :, 2:18], non_square[2:22] / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("add_defect", "message"),
    [
        (
            lambda root: [write_noise_image(root / name / "x.png") for name in ("Patch", "Patch_Cal")],
            "duplicates of its chips in Patch_Cal",
        ),
        (lambda root: (root / "empty").mkdir(), "class directory empty/ contains no chips"),
        (lambda root: write_noise_image(root / "tank" / "day1" / "x.png"), "nested .*label_folder"),
        (lambda root: (root / "tank" / "x.png").write_text("no"), "x.png cannot be read as an image"),
        (lambda root: Image.new("1", (5000, 5000)).save(root / "tank" / "x.png"), "x.png is 5000×5000, which exceeds"),
        (lambda root: Image.fromarray(np.full((9, 9), np.nan, "f4")).save(root / "tank" / "x.tif"), "x.tif has NaN"),
        (lambda root: np.save(root / "tank" / "x.npy", np.ones((9, 9))), "mixes formats"),
    ],
)
def test_invalid_directory_error_names_the_cause(tmp_path, add_defect, message):
    write_noise_image(tmp_path / "tank" / "a.png")
    add_defect(tmp_path)
    with pytest.raises(saraug.InputError, match=message):
        saraug.read_chips(tmp_path)


def test_arrays_are_read_and_never_unpickled(tmp_path, raw):
    chip = raw.image.values[0]
    savemat(tmp_path / "a.MAT", {"z": chip, "other": np.ones((3, 3)), "note": "text"}, appendmat=False)
    np.testing.assert_array_equal(saraug.read_chips(tmp_path / "a.MAT", variable="z").image.values[0], chip)
    with pytest.raises(saraug.InputError, match="Set `variable`"):
        saraug.read_chips(tmp_path / "a.MAT")
    np.save(tmp_path / "b.npy", np.array([[{}]], object))
    with pytest.raises(saraug.InputError, match="b.npy cannot be read"):
        saraug.read_chips(tmp_path / "b.npy")


@pytest.mark.parametrize(
    "text",
    [
        "path,label,split,azimuth\nx/a.png,tank,train,1.5\nx/b.png,tank,test,\n",
        "\ufeffMy chips;;;\r\n\r\n Path ;LABEL;Split;Azimuth (deg)\r\n"
        "x\\a.png;tank;Train;1,5\r\n;;;\r\nx\\b.png; Tank ;TEST;NA",
        'azimuth\tlabel\tpath\tsplit\tnotes\n1.5\t"tank"\tx/a.png\ttrain\t"a\tb"\n\ttank\tx/b.png\ttest\n',
    ],
)
def test_manifest_dialects_are_parsed(tmp_path, text):
    pixels = [write_noise_image(tmp_path / "x" / name, seed) for seed, name in enumerate(("a.png", "b.png"))]
    (tmp_path / "m.csv").write_bytes(text.encode())
    chips = saraug.read_chips(tmp_path / "m.csv")
    assert list(chips.label.values) == ["tank", "tank"] and list(chips.split.values) == ["train", "test"]
    np.testing.assert_array_equal(chips.azimuth, [1.5, np.nan])
    np.testing.assert_allclose(chips.image, np.divide(pixels, 255), rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,kind\na.png,x", "no header row"),
        ("path,label\na.png,", "line 2 has no label"),
        ("path,label,azimuth\na.png,x,north", "line 2: azimuth is 'north'"),
        ("path,label,azimuth\na.png,x,1,5", "line 2 has more cells"),
        ("path,label\ngone.png,x", "gone.png does not exist"),
    ],
)
def test_invalid_manifest_error_names_the_cause(tmp_path, text, message):
    (tmp_path / "m.csv").write_text(text)
    with pytest.raises(saraug.InputError, match=message):
        saraug.read_chips(tmp_path / "m.csv")


@pytest.mark.parametrize(
    "text", ["0,1,2\n2,1,0\n", "\ufeffmask\r\n0;1;2\r\n;;\r\n2;1;0", '"0.0"\t"1.0"\t"2.0"\n\n2\t1\t0']
)
def test_mask_csv_dialects_are_parsed(tmp_path, text):
    (tmp_path / "m.csv").write_bytes(text.encode())
    np.testing.assert_array_equal(load_mask(tmp_path / "m.csv"), [[0, 1, 2], [2, 1, 0]])


def test_missing_or_mismatched_mask_error_names_the_file(simulated, tmp_path):
    masks = shutil.copytree(simulated / "sarbake", tmp_path / "masks")
    (masks / "BRAVO" / "HB00003.001.csv").write_text("0,1\n1,0\n")
    with pytest.raises(saraug.InputError, match=r"HB00003.001.csv is 2×2, and its chip .* is 64×64"):
        saraug.read_chips(simulated / "mstar_jpeg", masks=masks)
    (masks / "BRAVO" / "HB00003.001.csv").unlink()
    with pytest.raises(saraug.InputError, match="HB00003.001.jpeg has no mask"):
        saraug.read_chips(simulated / "mstar_jpeg", masks=masks)


def test_largest_box_is_cropped_and_small_chips_are_enlarged(tmp_path):
    pixels = write_noise_image(tmp_path / "ships" / "a.png", shape=(100, 100))
    (tmp_path / "ships" / "a.txt").write_text("0 0.9 0.1 0.01 0.01\n0 0.3 0.6 0.1 0.1\n")
    ship = saraug.read_chips(tmp_path / "ships", boxes=True, size_px=20).image.values[0]
    np.testing.assert_allclose(ship, pixels[50:70, 20:40] / 255, rtol=1e-6)
    Image.new("L", (10, 14), 51).save(tmp_path / "small.png")
    np.testing.assert_allclose(
        saraug.read_chips(tmp_path / "small.png", size_px=32, enlarge=True).image, 0.2, rtol=1e-5
    )
    with pytest.raises(saraug.InputError, match="small.png is 10 pixels across, smaller than the 16-pixel crop"):
        saraug.ChipDataset(saraug.read_chips(tmp_path / "small.png", size_px=32), crop_px=16)


@pytest.mark.parametrize(
    ("name", "file_format"), [("raw", "mat"), ("raw", "npz"), ("masked", "png"), ("masked", "npz")]
)
def test_export_round_trips(request, tmp_path, name, file_format):
    chips = request.getfixturevalue(name).isel(chip=[0, 1, 14])
    chips = chips.assign_coords(label=("chip", np.array(["=1+1", "../x", '<b>&"x'], object)))
    saraug.export_chips(chips, tmp_path / "out", file_format)
    restored = saraug.read_chips(tmp_path / "out")
    xr.testing.assert_equal(restored.drop_vars("file"), chips.drop_vars("file"))
    assert restored.attrs["scale"] == chips.attrs["scale"]
    assert ",'=1+1," in (tmp_path / "out" / "manifest.csv").read_text()
    with pytest.raises(saraug.InputError, match="not empty"):
        saraug.export_chips(chips, tmp_path / "out", file_format)


@given(st.text(st.sampled_from("=+-@\t\r\n' ,\"a1")))
def test_csv_cells_are_escaped_against_formulas_and_round_trip(text):
    file = io.StringIO(newline="")
    write_rows(file, [[text, -1.5]])
    [[cell, number]] = csv.reader(io.StringIO(file.getvalue(), newline=""))
    assert not cell.lstrip().startswith(("=", "+", "-", "@")) and unescape_cell(cell) == text and number == "-1.5"


@pytest.mark.filterwarnings("error")
def test_store_round_trips_without_warnings_and_checks_format_version(masked, raw, tmp_path):
    for name, chips in (("masked", masked), ("estimate", saraug.fit_phase_history(raw.isel(chip=[0])))):
        saraug.save_chips(chips, tmp_path / name)
        xr.testing.assert_identical(saraug.open_chips(tmp_path / name).load(), chips)
    group = json.loads((tmp_path / "masked" / "zarr.json").read_text())
    group["attributes"]["format_version"] = 99
    (tmp_path / "masked" / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(saraug.InputError, match="format version 99"):
        saraug.open_chips(tmp_path / "masked")


def test_split_is_seeded_stratified_and_grouped_by_azimuth_or_serial(raw):
    table = get_chip_table(raw)
    is_held_out = draw_holdout(table, 0.3, seed=1)
    assert is_held_out.equals(draw_holdout(table, 0.3, seed=1)) and not is_held_out.equals(
        draw_holdout(table, 0.3, seed=2)
    )
    assert is_held_out.groupby(table.label).mean().between(0.15, 0.45).all()
    assert (is_held_out.groupby([table.label, table.azimuth // 15]).nunique() == 1).all()
    by_serial = table.assign(serial=np.resize(["a", "b", "c"], len(table)))
    assert (draw_holdout(by_serial, 0.3, 1).groupby([by_serial.label, by_serial.serial]).nunique() == 1).all()


def test_torch_dataset_yields_centre_crops(masked):
    dataset = saraug.ChipDataset(masked, crop_px=32)
    image, label = dataset[20]
    assert len(dataset) == 36 and dataset.classes[label] == masked.label.values[20]
    np.testing.assert_array_equal(image[0], masked.image.values[20, 16:48, 16:48])
