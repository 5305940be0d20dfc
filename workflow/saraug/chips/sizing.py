"""Cropping, padding, resizing and blurring."""

from functools import lru_cache

import numpy as np
from PIL import Image


def crop_centre[Array](images: Array, rows: int, columns: int) -> Array:
    """Crop an array or tensor so that the pixel at index `size // 2` stays central."""
    height, width = images.shape[-2:]  # type: ignore[attr-defined]
    top, left = height // 2 - rows // 2, width // 2 - columns // 2
    return images[..., top : top + rows, left : left + columns]  # type: ignore[index]


def crop_or_pad(images: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Centre-crop or zero-pad the last two axes of `images` to `shape` (rows, columns)."""
    if images.shape[-2] >= shape[0] and images.shape[-1] >= shape[1]:
        return crop_centre(images, *shape)
    return crop_centred_on(images, (images.shape[-2] // 2, images.shape[-1] // 2), shape)


def crop_inside(image: np.ndarray, point: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """Crop `shape` around `point`, shifting the window to stay within `image`."""
    top, left = (
        max(0, min(index - size // 2, limit - size))
        for index, size, limit in zip(point, shape, image.shape, strict=True)
    )
    return image[top : top + shape[0], left : left + shape[1]]


def crop_centred_on(image: np.ndarray, point: tuple[int, int], shape: tuple[int, int]) -> np.ndarray:
    """Crop `shape` centred on `point` in the last two axes, zero-padding outside `image`."""
    top, left = point[0] - shape[0] // 2, point[1] - shape[1] // 2
    window = np.zeros((*image.shape[:-2], *shape), image.dtype)
    overlap = image[..., max(top, 0) : max(top + shape[0], 0), max(left, 0) : max(left + shape[1], 0)]
    window[..., max(-top, 0) :, max(-left, 0) :][..., : overlap.shape[-2], : overlap.shape[-1]] = overlap
    return window


def resize_image(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Resize magnitudes with antialiasing, which preserves point scatterers, and uint8 masks by nearest neighbour."""
    method = Image.Resampling.NEAREST if image.dtype == np.uint8 else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(np.ascontiguousarray(image)).resize(shape[::-1], method))


def trim_padding(image: np.ndarray) -> np.ndarray:
    """Return `image` without its all-zero border."""
    rows, columns = np.flatnonzero(image.any(1)), np.flatnonzero(image.any(0))
    return image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1] if len(rows) else image


def blur_images(images: np.ndarray, sigma_px: float) -> np.ndarray:
    """Gaussian blur. At chip sizes, two matrix products are several times faster than SciPy's filter."""
    return _build_blur_matrix(images.shape[-2], sigma_px) @ images @ _build_blur_matrix(images.shape[-1], sigma_px).T


@lru_cache(512)
def _build_blur_matrix(size_px: int, sigma_px: float) -> np.ndarray:
    from scipy import ndimage  # slow to import, and not needed to read chips

    return ndimage.gaussian_filter1d(np.eye(size_px, dtype=np.float32), sigma_px, axis=0)
