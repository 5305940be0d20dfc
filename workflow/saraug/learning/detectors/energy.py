"""Negative free energy (Liu et al., 2020): T · log Σ_c exp(z_c / T), for logits z."""

from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs


class EnergyDetector(Detector):
    def __init__(self, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature

    def score(self, outputs: Outputs) -> Tensor:
        return self.temperature * (outputs.logits.double() / self.temperature).logsumexp(1)
