"""Random scattering effects that differ between two images of one vehicle: speckle, glints and terrain."""

from functools import lru_cache

import torch
from torch import Tensor

from saraug.learning.training.random import sample_crops, sample_uniform
from saraug.learning.training.transforms import Transform

# The random fields are generated once, this much larger than the crop, and each sample takes a random crop of them.
FIELD_MARGIN_PX = 512
SPECKLE_SIGMA_PX, DESPECKLE_SIGMA_PX = 0.8, 0.6
# A glint is up to e³ times the white point. It lies mostly down-range of the vehicle, as each bounce adds range.
GLINT_LOG_PEAK, GLINT_ROW_OFFSET_PX, GLINT_COLUMN_OFFSET_PX = (0, 3), (-8, 3), (-4, 4)
# Terrain is two clutter types, each offset from the median level, with irregular borders and a foliage texture.
TERRAIN_DB, FOLIAGE_DB = (-10.5, 13), (-1.7, 3.5)
PATCH_SIGMA_PX, BORDER_SIGMA_PX, FOLIAGE_SIGMA_PX = 8, 2, 1.2


class RandomSpeckle(Transform):
    """Smooths the speckle of QPM images, and multiplies them by new speckle."""

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        crop_px = images.shape[-1]
        speckle = sample_crops(_generate_speckle_field(crop_px, images.device), crop_px, indices * 0)
        return _blur_images(images, DESPECKLE_SIGMA_PX).mul_(speckle).clamp_(max=1)


class RandomGlint(Transform):
    """Adds one saturated point scatterer with its sidelobes to QPM images, near their brightest region."""

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        crop_px = images.shape[-1]
        cumulative = _blur_images(images, 2).square_().square_().square_().flatten(1).cumsum(1)
        quantiles = torch.rand_like(cumulative[:, :1]) * cumulative[:, -1:]
        flat_index = torch.searchsorted(cumulative, quantiles).view(-1, 1, 1, 1)
        pixels = torch.arange(crop_px, device=images.device)
        rows = pixels[:, None] - flat_index // crop_px - sample_uniform(*GLINT_ROW_OFFSET_PX, indices)
        columns = pixels - flat_index % crop_px - sample_uniform(*GLINT_COLUMN_OFFSET_PX, indices)
        peak = sample_uniform(*GLINT_LOG_PEAK, indices).exp()
        power = (peak * _compute_point_response(rows) * _compute_point_response(columns)).square_()
        return power.add_(images.square().square_()).sqrt_().sqrt_().clamp_(max=1)


def sample_terrain_db(crop_px: int, indices: Tensor) -> Tensor:
    """Return N×1×`crop_px`×`crop_px` clutter levels in dB, for the N sample `indices`.

    They are the texture term of the product model of clutter: roads, shadows and tree lines.
    """
    fields = _generate_terrain_fields(crop_px, indices.device)
    patches, foliage = (sample_crops(field, crop_px, indices * 0) for field in fields)
    blend = ((patches - sample_uniform(0, 2, indices)) * sample_uniform(2, 8, indices)).sigmoid_()
    level_db = sample_uniform(*TERRAIN_DB, indices).lerp(sample_uniform(*TERRAIN_DB, indices), blend)
    return level_db + foliage * sample_uniform(*FOLIAGE_DB, indices).clamp_(min=0)


@lru_cache(4)
def _generate_speckle_field(crop_px: int, device: torch.device) -> Tensor:
    """Return the fourth root of fully developed speckle's power, whose mean is 1. The seed is fixed."""
    size_px = crop_px + FIELD_MARGIN_PX
    components = torch.randn(2, 1, 1, size_px, size_px, generator=torch.Generator().manual_seed(0))
    power = _blur_images(components, SPECKLE_SIGMA_PX).square().sum(0)
    return ((power / power.mean()) ** 0.25).to(device)


@lru_cache(4)
def _generate_terrain_fields(crop_px: int, device: torch.device) -> tuple[Tensor, Tensor]:
    size_px, sigmas_px = crop_px + FIELD_MARGIN_PX, (PATCH_SIGMA_PX, BORDER_SIGMA_PX, FOLIAGE_SIGMA_PX)
    noise = torch.randn(3, 1, 1, size_px, size_px, generator=torch.Generator().manual_seed(1))
    patches, borders, foliage = (field / field.std() for field in map(_blur_images, noise, sigmas_px, strict=True))
    return (patches + borders / 4).to(device), foliage.to(device)


def _compute_point_response(distance_px: Tensor) -> Tensor:
    """Return a point scatterer's magnitude: the main lobe, and sidelobes from −34 dB."""
    return torch.exp(-(distance_px**2) / 3) + 0.02 * (0.8 * distance_px).sin().abs() / (1 + distance_px.abs() / 12)


def _blur_images(images: Tensor, sigma_px: float) -> Tensor:
    pixels = torch.arange(images.shape[-1], device=images.device)
    weights = (-((pixels[:, None] - pixels) ** 2) / (2 * sigma_px**2)).softmax(1)
    return weights @ images @ weights.T
