"""The base class of the per-batch image transforms, and the transforms of intensity and occlusion.

They call the same functions as the cached augmentation steps. `scale` is the images' intensity scale, such as "qpm".
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from saraug.augment.contrast import apply_gamma
from saraug.augment.gain import apply_gain
from saraug.augment.transfer import composite_images
from saraug.formats.mask import TARGET
from saraug.learning.training.random import sample_bernoulli, sample_log_uniform, sample_symmetric_uniform


@dataclass(kw_only=True)
class Transform:
    """Changes each image of a batch with `probability`. None changes all images and draws no random number for it."""

    probability: float | None = None

    def __call__(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        """Transform N×1×H×W `images` in 0..1, given their region `masks` (same shape) and sample `indices` (N)."""
        if self.probability is None:
            return self.transform_images(images, masks, indices)
        is_selected = sample_bernoulli(self.probability, indices)
        return torch.where(is_selected, self.transform_images(images, masks, indices), images)

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        """Return a new tensor in which every image is transformed. The arguments are those of `__call__`."""
        raise NotImplementedError


@dataclass
class RandomGain(Transform):
    """Multiplies the magnitudes by a gain that is uniform in ±`max_db`."""

    max_db: float
    scale: str

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        return apply_gain(images, sample_symmetric_uniform(self.max_db, indices), self.scale)


@dataclass
class RandomGamma(Transform):
    """Applies a gamma that is log-uniform within `bounds`. `target_only` limits it to the target, and needs masks."""

    bounds: tuple[float, float]
    scale: str
    target_only: bool = False

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        corrected = apply_gamma(images, sample_log_uniform(self.bounds, indices), self.scale)
        return torch.where(masks == TARGET, corrected, images) if self.target_only and masks is not None else corrected


@dataclass
class RandomErasing(Transform):
    """Covers a square of `size_px` in the central half with the image's corner, so that no single part decides."""

    size_px: int

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        crop_px = images.shape[-1]
        pixels = torch.arange(crop_px, device=images.device)
        row, column = torch.randint(crop_px // 4, 3 * crop_px // 4, (2, len(images), 1, 1, 1), device=images.device)
        is_erased = ((pixels[:, None] - row).abs() < self.size_px / 2) & ((pixels - column).abs() < self.size_px / 2)
        return composite_images(images, ~is_erased, images.roll((crop_px // 2,) * 2, (2, 3)))


@dataclass
class Power(Transform):
    """Raises the intensities to a fixed `exponent`."""

    exponent: float

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        return images**self.exponent
