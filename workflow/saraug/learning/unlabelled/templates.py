"""The templates that the graph correlates: gain-invariant band-pass images around each chip's intensity centroid."""

from collections.abc import Iterable

import numpy as np
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional

from saraug.chips.framing import DEFAULT_CROP_PX
from saraug.chips.intensity import to_magnitude
from saraug.chips.sizing import blur_images, resize_image
from saraug.learning.inputs import crop_to_tensor

# A template is cropped from a region, around the centroid. Only its centre is compared; the margin allows rotation.
REGION_PX, TEMPLATE_PX, COMPARED_PX = 88, 60, 48
# Standard deviations of the band-pass filter's two Gaussians, and of the local contrast normalization.
FINE_SIGMA_PX, COARSE_SIGMA_PX, CONTRAST_SIGMA_PX = 0.9, 7.0, 6.0
# Standard deviations of the Gaussian windows on the template, and on the centroid's weights.
TAPER_SIGMA_PX, CENTROID_SIGMA_PX = 17, 20
# The crop's offset from the centroid, towards the shadow.
RANGE_OFFSET_PX = 4


def compute_templates(blocks: Iterable[xr.Dataset], window_px: int) -> Tensor:
    """Return the N×60×60 half-precision templates of the chips in `blocks`.

    If the objects' window, `window_px`, is wider than the default crop, they are scaled down to fit that crop.
    """
    return torch.cat([_compute_block_templates(block, max(window_px, DEFAULT_CROP_PX)) for block in blocks])


def rotate_templates(templates: Tensor, angle_deg: float) -> Tensor:
    """Rotate the N×60×60 float32 `templates` by `angle_deg` about the object, which lies below their centre."""
    if not angle_deg:
        return templates
    cos, sin, offset = np.cos(np.radians(angle_deg)), np.sin(np.radians(angle_deg)), 2 * RANGE_OFFSET_PX / TEMPLATE_PX
    matrix = torch.tensor([[[cos, -sin, sin * offset], [sin, cos, (1 - cos) * offset]]], dtype=torch.float32)
    grid = functional.affine_grid(matrix, [1, 1, TEMPLATE_PX, TEMPLATE_PX], align_corners=False)
    return functional.grid_sample(templates[None], grid, align_corners=False)[0]


def _compute_block_templates(block: xr.Dataset, window_px: int) -> Tensor:
    images = np.sqrt(to_magnitude(block.image.values, block.attrs["scale"]), dtype=np.float32)
    regions = crop_to_tensor(images, REGION_PX * window_px // DEFAULT_CROP_PX)[:, 0].numpy()
    if window_px > DEFAULT_CROP_PX:
        regions = np.stack([resize_image(region, (REGION_PX, REGION_PX)) for region in regions])
    regions /= np.maximum(regions.max((1, 2), keepdims=True), np.finfo(np.float32).tiny)
    filtered = blur_images(regions, FINE_SIGMA_PX) - blur_images(regions, COARSE_SIGMA_PX)
    # Local contrast normalization prevents one glint from dominating the correlation.
    energy = blur_images(filtered**2, CONTRAST_SIGMA_PX)
    filtered /= (energy + energy.mean((1, 2), keepdims=True) / 2 + 1e-8) ** 0.4
    crops = np.lib.stride_tricks.sliding_window_view(filtered, (TEMPLATE_PX, TEMPLATE_PX), (1, 2))
    margin_px, taper = (REGION_PX - TEMPLATE_PX) // 2, _build_gaussian_window(TEMPLATE_PX, TAPER_SIGMA_PX)
    tops, lefts = (_compute_centroids(regions) - [[RANGE_OFFSET_PX], [0]] + margin_px).clip(0, 2 * margin_px)
    return torch.from_numpy(crops[np.arange(len(regions)), tops, lefts] * taper).half()


def _compute_centroids(regions: np.ndarray) -> np.ndarray:
    """Return the 2×N (row, column) centroids of the pixels above the background, in whole pixels from the centre."""
    smoothed, offsets = blur_images(regions, 2.0), np.arange(REGION_PX) - REGION_PX // 2
    background = np.median(smoothed[:, ::4, ::4], (1, 2), keepdims=True)
    weights = np.maximum(smoothed - 1.15 * background, 0) ** 2 * _build_gaussian_window(REGION_PX, CENTROID_SIGMA_PX)
    moments = np.stack([weights.sum(axis) @ offsets for axis in (2, 1)])
    return (moments / (weights.sum((1, 2)) + 1e-12)).round().astype(int)


def _build_gaussian_window(side_px: int, sigma_px: float) -> np.ndarray:
    profile = np.exp(-((np.arange(side_px, dtype=np.float32) - side_px // 2) ** 2) / (2 * sigma_px**2))
    return profile[:, None] * profile
