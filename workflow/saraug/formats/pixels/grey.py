"""Fast path for 8-bit greyscale JPEG and PNG: Pillow's pixels in half the time, mostly with the GIL released."""

import os
import struct

import imagecodecs
import numpy as np

from saraug.formats.record import MAX_PIXELS

# Larger files are scenes, for which the per-file overhead is negligible.
MAX_FILE_BYTES = 2**18
JPEG_SIGNATURE, JPEG_TRAILER = b"\xff\xd8", b"\xff\xd9"
# The markers of Huffman-coded frames (SOF0 to SOF2), and of the segments that can precede a frame.
FRAME_MARKERS, HEADER_MARKERS = range(0xFFC0, 0xFFC3), {0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0)}
PNG_SIGNATURE, PNG_TRAILER = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"IEND\xaeB`\x82"


def decode_grey_image(path: str) -> np.ndarray | None:
    """Return the H×W uint8 pixels, or None for any other file or any error, which `image.load` then handles."""
    try:
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            data = os.read(descriptor, MAX_FILE_BYTES)
        finally:
            os.close(descriptor)
        if data.startswith(JPEG_SIGNATURE) and data.endswith(JPEG_TRAILER) and _is_supported_jpeg(data):
            return imagecodecs.jpeg8_decode(data)
        if data.startswith(PNG_SIGNATURE) and data.endswith(PNG_TRAILER) and _is_supported_png(data):
            return imagecodecs.png_decode(data)
    except OSError, RuntimeError, ValueError, struct.error:
        pass
    return None


def _is_supported_jpeg(data: bytes) -> bool:
    offset = len(JPEG_SIGNATURE)
    while (segment := struct.unpack_from(">HH", data, offset))[0] in HEADER_MARKERS:
        offset += 2 + segment[1]
    bit_depth, height, width, band_count = struct.unpack_from(">BHHB", data, offset + 4)
    return segment[0] in FRAME_MARKERS and (bit_depth, band_count) == (8, 1) and 0 < height * width <= MAX_PIXELS


def _is_supported_png(data: bytes) -> bool:
    """Require bit depth 8, greyscale, no interlacing, and IDAT directly after IHDR: other chunks can alter pixels."""
    width, height, *encoding = struct.unpack_from(">IIBBxxB8x4s", data, len(PNG_SIGNATURE))
    return encoding == [8, 0, 0, b"IDAT"] and 0 < height * width <= MAX_PIXELS
