"""Helpers that write small chip files for the reader tests."""

from collections import Counter

import numpy as np
from PIL import Image
from scipy import ndimage


def create_parent_directories(path):
    """Create the parent directories of `path`, and return it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_noise_image(path, seed=None, shape=(20, 20), dtype=np.uint8):
    """Write uniform noise to `path` and return it. The default `seed` is derived from `path`."""
    generator = np.random.default_rng(list(str(path)[-60:].encode()) if seed is None else seed)
    pixels = generator.integers(0, np.iinfo(dtype).max, shape, dtype)
    write_image(path, pixels)
    return pixels


def make_speckle_image(seed, shape=(96, 96), target=(14, 20), background_level=18):
    """Return uint8 speckle scaled by `background_level`, with a centred bright rectangle of shape `target`."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, *shape)), (0, 0.7, 0.7))
    image = np.hypot(*field) / field.std() * background_level
    top, left = (np.subtract(shape, target)) // 2
    image[top : top + target[0], left : left + target[1]] *= 110 / background_level
    return image.clip(1, 255).astype(np.uint8)


def write_image(path, pixels, **options):
    Image.fromarray(np.ascontiguousarray(pixels)).save(create_parent_directories(path), **options)


def count_chips(chips, *columns):
    """Count the chips per combination of `columns`, with keys such as "tank/train"."""
    rows = zip(*(chips[column].values for column in columns), strict=True)
    return dict(Counter("/".join(map(str, row)) for row in rows))
