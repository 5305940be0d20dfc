"""The greyscale decoding fast path and threaded reading, compared with sequential Pillow."""

import io

import numpy as np
import pytest
import saraug
import xarray as xr
from PIL import Image
from saraug.augment.segment import _dilate_region
from saraug.chips.reading import ChipReader
from saraug.formats.listing import list_chips
from saraug.formats.pixels.grey import decode_grey_image
from saraug.settings.data import Reader
from scipy import ndimage

LEVELS = np.random.default_rng(0).integers(256, size=(150, 21, 34), dtype=np.uint8)


def encode_image(image_format, mode="L", **options):
    Image.fromarray(LEVELS[0]).convert(mode).save(buffer := io.BytesIO(), image_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("data", "is_plain"),
    [
        (encode_image("JPEG"), True),
        (encode_image("JPEG", quality=100, progressive=True, comment=b"\xff\xc0", restart_marker_rows=1), True),
        (encode_image("PNG"), True),
        (encode_image("JPEG", "RGB"), False),
        (encode_image("PNG", "P"), False),
        (encode_image("PNG", "1"), False),
        (encode_image("PNG", transparency=3), False),
        (encode_image("JPEG") + b"\0", False),
    ],
    ids=range(8),
)
def test_decoded_pixels_match_pillow(tmp_path, data, is_plain):
    (path := tmp_path / "chip.jpg").write_bytes(data)
    assert (decode_grey_image(str(path)) is not None) == is_plain
    assert np.array_equal(np.rint(saraug.read_chips(path).image[0] * 255), Image.open(path).convert("L"))


@pytest.mark.parametrize("image_format", ["JPEG", "PNG"])
def test_a_corrupt_image_falls_back_to_pillow_or_matches_it(tmp_path, image_format, capfd):
    data, generator, path = encode_image(image_format), np.random.default_rng(0), tmp_path / "chip"
    for offset in generator.integers(len(data), size=300):
        path.write_bytes(data[:offset])
        assert decode_grey_image(str(path)) is None
        path.write_bytes(data[:offset] + bytes([data[offset] ^ 1 << generator.integers(8)]) + data[offset + 1 :])
        if (pixels := decode_grey_image(str(path))) is not None:
            assert np.array_equal(pixels, Image.open(path))
    assert not capfd.readouterr().err


def test_threads_give_the_same_chips_and_errors_in_the_same_order(tmp_path):
    for index, levels in enumerate(LEVELS):
        Image.fromarray(levels).save(tmp_path / f"{index:03d}.png")
    for name in ("070.png", "140.png"):
        (tmp_path / name).write_bytes(b"not an image")
    errors = []
    sequential, threaded = (
        ChipReader(
            list_chips(tmp_path), Reader(), on_error=lambda file, _: errors.append(file[-7:]), threads=thread_count
        )
        for thread_count in (1, 3)
    )
    xr.testing.assert_identical(chips := threaded.read_all(), sequential.read_all())
    assert np.array_equal(np.rint(chips.image * 255), np.delete(LEVELS, [70, 140], 0))
    assert errors == ["070.png", "140.png"] * 2
    with pytest.raises(saraug.InputError, match="070.png"):
        saraug.read_chips(tmp_path)


@pytest.mark.parametrize("pixels", [1, 2, 3])
@pytest.mark.parametrize("region", [LEVELS[0] > 245, LEVELS[1, :, :1] > 200, LEVELS[2, :2] > 240], ids=range(3))
def test_region_growing_matches_scipy_dilation(region, pixels):
    assert np.array_equal(
        _dilate_region(region, pixels), ndimage.maximum_filter(region, 2 * pixels + 1, mode="constant")
    )
