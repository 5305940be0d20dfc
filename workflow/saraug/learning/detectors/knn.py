"""Deep nearest neighbours (Sun et al., 2022): −‖f − f_k‖, for the k-th nearest training chip's f_k.

The features f are the last stage's, scaled to unit length.
"""

import torch
from torch import Tensor
from torch.nn import functional

from saraug.learning.detectors.base import BATCH_SIZE, Detector, Outputs


class KnnDetector(Detector):
    def __init__(self, neighbours: float) -> None:
        super().__init__()
        self.neighbours = int(neighbours)

    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        self.state["bank"] = functional.normalize(outputs.features[-1])

    def score(self, outputs: Outputs) -> Tensor:
        bank = self.state["bank"].double()
        batches = functional.normalize(outputs.features[-1]).double().split(BATCH_SIZE)
        rank = max(1, min(self.neighbours, len(bank)))
        return -torch.cat([torch.cdist(batch, bank).topk(rank, largest=False).values[:, -1] for batch in batches])
