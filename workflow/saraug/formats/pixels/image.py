"""Decoder for images at their full bit depth: JPEG, PNG and BMP with Pillow, and TIFF with tifffile."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from saraug.errors import wrap_read_errors
from saraug.formats.files import is_tiff
from saraug.formats.pixels.interpretation import select_band, transpose_to_nhwb
from saraug.formats.record import Record, check_size, check_stack_size
from saraug.settings.data import Reader

Image.MAX_IMAGE_PIXELS = None  # `check_size` is stricter, and its error names the fix
PILLOW_FORMATS = ("JPEG", "PNG", "TIFF", "BMP")
PNG_BIT_DEPTH_OFFSET = 24


def load_records(path: Path, settings: Reader) -> Iterator[Record]:
    """Yield a record for each page of the image file at `path`, read as `settings` says."""
    with wrap_read_errors(path, "an image"):
        if not is_tiff(path.name) or (stack := _read_tiff(path, settings)) is None:
            stack = _read_with_pillow(path, settings)
    for index, bands in enumerate(stack):
        pixels = select_band(path, bands, settings)
        is_grey = pixels.dtype.kind == "u" and pixels.itemsize <= 2
        yield Record(pixels, "display" if is_grey else "linear", index=index if len(stack) > 1 else None)


def _read_with_pillow(path: Path, settings: Reader) -> np.ndarray:
    """Return a 1×H×W×B array. 8-bit colour is converted to grey unless `band` is set."""
    with Image.open(path, formats=PILLOW_FORMATS) as image:
        check_size(path, image.size)
        if image.mode == "L" or image.mode.startswith(("I", "F")):
            return np.asarray(image)[None, :, :, None]
        if image.format == "PNG" and (data := path.read_bytes())[PNG_BIT_DEPTH_OFFSET] == 16:
            import imagecodecs  # Pillow truncates 16-bit colour to 8 bits

            bands = imagecodecs.png_decode(data)
            return bands[None, :, :, : 1 if bands.shape[-1] == 2 else 3]
        return np.atleast_3d(np.asarray(image.convert("L" if settings.band is None else "RGB")))[None]


def _read_tiff(path: Path, settings: Reader) -> np.ndarray | None:
    """Return an N×H×W×B array, or None to use Pillow: for one page of 8-bit colour, palette, inverted or 1-bit data."""
    import tifffile  # slow to import

    with path.open("rb") as file:
        if file.read(2) not in (b"II", b"MM"):
            return None
    with tifffile.TiffFile(path) as tiff:
        first_page = tiff.pages.first
        needs_conversion = first_page.photometric != tifffile.PHOTOMETRIC.MINISBLACK and first_page.bitspersample <= 8
        # Pages with the first page's shape and dtype form a stack. Others are thumbnails.
        pages = [page for page in tiff.pages if page.shape == first_page.shape and page.dtype == first_page.dtype]
        if (needs_conversion or first_page.bitspersample == 1) and len(pages) == 1:
            return None
        check_size(path, (first_page.imagelength, first_page.imagewidth))
        check_stack_size(path, (len(pages), *first_page.shape), first_page.bitspersample // 8)
        array = np.stack([page.asarray() for page in pages])
    if len(pages) > 1 and array.ndim == 3:
        return transpose_to_nhwb(path, array, settings, "nhw" if len(pages) > 4 and settings.band is None else "")
    return transpose_to_nhwb(path, array, settings, "n" + first_page.axes.translate(str.maketrans("YXS", "hwb")))
