"""This project's −log((1 − nearest_view) · √(−mahalanobis)), the negative logarithm of a product of two distances.

The first suits training sets that cover all azimuths, and the second a narrow sector. A product needs no common scale.
"""

from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs
from saraug.learning.detectors.mahalanobis import MahalanobisDetector
from saraug.learning.detectors.nearest_view import NearestViewDetector

# The stored vectors are float16, so smaller distances are rounding error.
MIN_DISTANCE = 1e-4


class CombinedDetector(Detector):
    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        for component in self._build_components():
            component.fit(outputs, labels)

    def score(self, outputs: Outputs) -> Tensor:
        cosine, mahalanobis_score = (component.score(outputs) for component in self._build_components())
        return -((1 - cosine).clamp(min=MIN_DISTANCE) * (-mahalanobis_score).clamp(min=MIN_DISTANCE).sqrt()).log()

    def _build_components(self) -> tuple[Detector, Detector]:
        """Return the two detectors, which share this one's `state`."""
        components = NearestViewDetector(), MahalanobisDetector(perturbation=0)
        for component in components:
            component.state = self.state
        return components
