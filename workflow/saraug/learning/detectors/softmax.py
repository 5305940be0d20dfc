"""Maximum softmax probability (Hendrycks and Gimpel, 2017): max_c softmax(z)_c, for logits z."""

from torch import Tensor

from saraug.learning.detectors.base import Detector, Outputs


class SoftmaxDetector(Detector):
    def score(self, outputs: Outputs) -> Tensor:
        # In float64, because confident chips would all tie at 1 in float32.
        return outputs.logits.double().softmax(1).amax(1)
