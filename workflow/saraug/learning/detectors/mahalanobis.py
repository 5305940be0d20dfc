"""Mahalanobis (Lee et al., 2018): −Σ_s min_c (f_s − μ_sc)ᵀ Σ_s⁻¹ (f_s − μ_sc), for each stage's spatial mean f_s.

With a `perturbation` ε, the input first moves by ε · sign of the score's gradient.
"""

from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs, perturb_inputs
from saraug.learning.detectors.gaussian import fit_gaussians, sum_squared_distances


class MahalanobisDetector(Detector):
    def __init__(self, perturbation: float) -> None:
        super().__init__()
        self.perturbation = perturbation

    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        for stage, features in enumerate(outputs.features):
            self.state[f"means.{stage}"], self.state[f"whitening.{stage}"] = fit_gaussians(features, labels)

    def score(self, outputs: Outputs) -> Tensor:
        return self._score_unperturbed(perturb_inputs(outputs, self.perturbation, self._score_unperturbed))

    def _score_unperturbed(self, outputs: Outputs) -> Tensor:
        return -sum_squared_distances(self.state, outputs.features)
