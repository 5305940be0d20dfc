"""This project's baseline: −min_c (g − μ_c)ᵀ Σ⁻¹ (g − μ_c), for five statistics g of the grey levels.

It uses no network, so an OOD set that it separates is trivial.
"""

import torch
from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs
from saraug.learning.detectors.gaussian import compute_min_squared_distance, fit_gaussians


class GreyLevelsDetector(Detector):
    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        self.state["means"], self.state["whitening"] = fit_gaussians(_compute_statistics(outputs.images), labels)

    def score(self, outputs: Outputs) -> Tensor:
        return -compute_min_squared_distance(
            _compute_statistics(outputs.images), self.state["means"], self.state["whitening"]
        )


def _compute_statistics(images: Tensor) -> Tensor:
    """Return the mean, the standard deviation, and the 5th, 50th and 95th percentiles."""
    pixels = images.flatten(1)
    percentiles = [pixels.kthvalue(max(1, int(fraction * pixels.shape[1]))).values for fraction in (0.05, 0.5, 0.95)]
    return torch.stack([pixels.mean(1), pixels.std(1), *percentiles], 1)
