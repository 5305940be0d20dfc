"""The Phoenix decoder, on valid, corrupt and fuzzed files."""

import re
import shutil
import struct
import tracemalloc

import numpy as np
import pytest
import saraug
from hypothesis import given
from hypothesis import strategies as st
from saraug.simulation.radar import Radar
from saraug.simulation.writers import write_phoenix


@pytest.fixture(scope="module")
def chip_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("phoenix") / "HB00001.000"
    write_phoenix(path, np.arange(12 * 9).reshape(12, 9) * np.exp(0.5j), Radar(), 17, TargetType="brdm2_truck")
    return path


def test_non_square_chip_preserves_shape_and_pixels(chip_file):
    chips = saraug.read_chips(chip_file)
    np.testing.assert_allclose(chips.image.values[0], np.arange(108).reshape(12, 9) * np.exp(0.5j), rtol=1e-6)
    assert chips.source.values[0] == "brdm2/hb00001"


@pytest.mark.parametrize(
    ("corrupt_bytes", "cause"),
    [
        (lambda data: data[:-9], "truncated"),
        (lambda data: data[:200], "truncated"),
        (lambda data: data[:-1] + b"x", "checksum"),
    ],
)
def test_corrupt_file_error_names_the_cause(chip_file, tmp_path, corrupt_bytes, cause):
    (tmp_path / chip_file.name).write_bytes(corrupt_bytes(chip_file.read_bytes()))
    with pytest.raises(saraug.InputError, match=f"HB00001.000.*{cause}.*Copy it again"):
        saraug.read_chips(tmp_path)


def assert_reads_or_raises_input_error(chip_file, data):
    path = chip_file.with_name("HB00002.000")
    path.write_bytes(data)
    tracemalloc.start()
    try:
        assert np.isfinite(saraug.read_chips(path).image.values).all()
    except saraug.InputError as error:
        assert "HB00002.000" in str(error)
    finally:
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak_bytes < 20e6


@given(st.data())
def test_arbitrary_header_value_is_read_or_raises_input_error(chip_file, data):
    saraug.read_chips(chip_file)
    original = chip_file.read_bytes()
    key = data.draw(st.sampled_from(re.findall(rb"^(\w+)=", original, re.MULTILINE)))
    value = data.draw(
        st.one_of(
            st.integers(),
            st.integers(-5, 5000),
            st.sampled_from(["nan", "inf", "-1e308", "0.5", "1e-320"]),
            st.text(max_size=12),
        )
    )
    modified = re.sub(key + rb"=.*", lambda _: key + b"= " + str(value).encode(), original, count=1)
    assert_reads_or_raises_input_error(
        chip_file, modified if data.draw(st.booleans()) else modified.replace(b"Chip_MD5", b"Chip_MDX")
    )


@given(st.integers(0, 1500), st.integers(0, 200), st.binary(max_size=40))
def test_arbitrary_byte_edit_is_read_or_raises_input_error(chip_file, offset, length, patch):
    original = chip_file.read_bytes()
    assert_reads_or_raises_input_error(chip_file, original[:offset] + patch + original[offset + length :])


def test_filter_selects_from_cd_tree_with_unrelated_files(simulated, tmp_path):
    shutil.copytree(simulated / "mstar_raw", tmp_path / "CD")
    for file_name in ("README.TXT", "INDEX.HTM", "15_DEG/ALPHA/HB00001.JPG", "15_DEG/._HB00001.000", "LICENSE"):
        (tmp_path / "CD" / file_name).write_text("unrelated")
    chips = saraug.read_chips(tmp_path / "CD", classes=["ALPHA", "charlie"], serials=["sim"], depressions=[15])
    assert chips.sizes["chip"] == 24 and set(chips.label.values) == {"alpha", "charlie"}
    with pytest.raises(saraug.InputError, match="no class zulu"):
        saraug.read_chips(tmp_path / "CD", classes=["zulu"])
    with pytest.raises(saraug.InputError, match=r"It has serials \[sim\]"):
        saraug.read_chips(tmp_path / "CD", serials=[812])


def test_clutter_scene_applies_calibration_and_phase_scale(tmp_path):
    header = b"\n[PhoenixHeaderVer01.04]\nPhoenixHeaderLength= 300\nnative_header_length= 512\nNumberOfColumns= 20\n"
    header += b"NumberOfRows= 9\nSensorCalibrationFactor= 3.0\n[EndofPhoenixHeader]\n"
    (tmp_path / "HB06158").write_bytes(header.ljust(812) + struct.pack(">360H", *[21845] * 180, *[1024] * 180))
    tiles = saraug.read_chips(tmp_path, size_px=8)
    assert tiles.image.shape == (2, 8, 8) and set(tiles.scene.values) == {"hb06158"}
    np.testing.assert_allclose(tiles.image.values, 1j, atol=1e-6)


def test_real_chips_match_their_jpegs_in_pixels_and_source(real):
    raw = saraug.read_chips(real / "mstar_raw", depressions=[15]).sortby("source")
    assert [int((raw.label == name).sum()) for name in ("bmp2", "btr70", "t72")] == [195, 196, 196]
    assert raw.bandwidth_hz.values[0] == 591e6 and raw.aperture_deg.values[0] == pytest.approx(3.53, abs=0.01)
    jpeg_directory = next((real / "mstar_jpeg").glob("*/TARGETS/TEST"))
    jpeg = saraug.read_chips(jpeg_directory).sortby("source")
    assert list(jpeg.source.values) == list(raw.source.values)
    rendered = saraug.render(raw.isel(chip=5), "linear")
    assert np.corrcoef(rendered.image.values.ravel(), jpeg.image.values[5].ravel())[0, 1] > 0.8
