"""Lossless uint8 encoding of float32 pixels with at most 256 distinct values: 8-bit images and their tone curves."""

import numpy as np

MAX_LEVEL_COUNT = 256
LINEAR_LEVELS = np.divide(np.arange(MAX_LEVEL_COUNT), MAX_LEVEL_COUNT - 1, dtype=np.float32)
# The lookup table is indexed by a float's bit pattern without this many low bits.
DROPPED_BITS = 12


class Palette:
    def __init__(self, first_image: np.ndarray) -> None:
        self.is_linear = bool(np.isin(first_image, LINEAR_LEVELS).all())
        self.levels = LINEAR_LEVELS if self.is_linear else np.empty(0, np.float32)
        self._lookup_table = np.zeros(1 << 32 - DROPPED_BITS, np.uint8)

    def encode_images(self, images: np.ndarray) -> np.ndarray | None:
        """Return the codes, adding levels up to `MAX_LEVEL_COUNT`, or None if decoding would not be bit-exact."""
        codes = np.empty(images.shape, np.uint8)
        # One image fits in the CPU cache.
        for image, out in zip(images, codes, strict=True):
            if not self._encode_image(image, out) and not (self._add_levels(image) and self._encode_image(image, out)):
                return None
        return codes

    def _encode_image(self, image: np.ndarray, out: np.ndarray) -> bool:
        bits = image.view(np.uint32)
        if self.is_linear:
            with np.errstate(all="ignore"):
                out[...] = image * np.float32(MAX_LEVEL_COUNT - 1)
        else:
            out[...] = self._lookup_table.take(bits >> DROPPED_BITS)
        levels = None if self.is_linear else self.levels
        return len(self.levels) > 0 and np.array_equal(decode_pixels(out, levels).view(np.uint32), bits)

    def _add_levels(self, image: np.ndarray) -> bool:
        levels = np.concatenate([self.levels, np.setdiff1d(image, self.levels)])
        if len(levels) > MAX_LEVEL_COUNT or not np.isfinite(levels).all():
            return False
        self.levels = levels
        self._lookup_table[levels.view(np.uint32) >> DROPPED_BITS] = np.arange(len(levels))
        return True


def decode_pixels(codes: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
    """`levels=None` means `LINEAR_LEVELS`, for which division is faster than a table lookup."""
    if levels is None:
        return np.asarray(np.divide(codes, MAX_LEVEL_COUNT - 1, dtype=np.float32))
    return np.asarray(levels.take(codes, mode="clip"))
