"""ODIN (Liang et al., 2018; Eq. 5 of Geng et al.): max_c softmax(z / T)_c, for logits z.

With a `perturbation` ε, the input first moves by ε · sign of the score's gradient.
"""

from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs, perturb_inputs


class OdinDetector(Detector):
    def __init__(self, temperature: float, perturbation: float) -> None:
        super().__init__()
        self.temperature, self.perturbation = temperature, perturbation

    def score(self, outputs: Outputs) -> Tensor:
        outputs = perturb_inputs(outputs, self.perturbation, self._compute_log_confidence)
        return self._compute_log_confidence(outputs).exp()

    def _compute_log_confidence(self, outputs: Outputs) -> Tensor:
        return (outputs.logits.double() / self.temperature).log_softmax(1).amax(1)
