"""This project's max_i cos(l − m, l_i − m), over the training chips i of the predicted class.

l are the spatial features, and m is their mean. Globally pooled features encode which parts a vehicle has, and an
unknown tank has the same parts in other positions.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from saraug.learning.detectors.base import Detector, Outputs

MAX_BANK_SIZE = 20_000


class NearestViewDetector(Detector):
    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        stride = math.ceil(len(labels) / MAX_BANK_SIZE)
        self.state["mean"] = outputs.spatial_features.mean(0)
        self.state["views"] = functional.normalize(outputs.spatial_features[::stride] - self.state["mean"]).half()
        self.state["labels"] = labels[::stride]

    def score(self, outputs: Outputs) -> Tensor:
        cosines = functional.normalize(outputs.spatial_features - self.state["mean"]) @ self.state["views"].float().T
        return torch.where(outputs.logits.argmax(1, keepdim=True) == self.state["labels"], cosines, -1).amax(1)
