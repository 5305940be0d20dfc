"""The input of an objective."""

from dataclasses import dataclass

import torch
from torch import Tensor

NOISE_BANK_SIZE = 2**20


@dataclass
class Batch:
    """One step's samples. The objective adds the noise, because mixup comes before it and an attack after it."""

    # N×1×H×W intensities in 0..1, like `outliers`.
    images: Tensor
    # N class indices.
    labels: Tensor
    outliers: Tensor | None = None
    # `NOISE_BANK_SIZE` + H·W Gaussian values, sampled once per training run.
    noise_bank: Tensor | None = None
    # N×1×H×W region masks of `images`.
    masks: Tensor | None = None

    def add_noise(self) -> Batch:
        """Return a batch of the labels and the noisy images and outliers, clamped to 0..1."""
        outliers = None if self.outliers is None else self._add_noise_to_images(self.outliers)
        return Batch(self._add_noise_to_images(self.images), self.labels, outliers)

    def _add_noise_to_images(self, images: Tensor) -> Tensor:
        """Each image's noise is a slice of the bank at a random offset, which costs only a copy."""
        if self.noise_bank is None:
            return images
        offsets = torch.randint(NOISE_BANK_SIZE, (len(images),), device=images.device)
        return self.noise_bank.unfold(0, images[0].numel(), 1)[offsets].view_as(images).add_(images).clamp_(0, 1)
