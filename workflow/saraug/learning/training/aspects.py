"""An auxiliary loss that teaches `compact_ground` each vehicle's aspect, so that a class has one logit per aspect."""

import math

import torch
from torch import Tensor, nn

from saraug.formats.mask import TARGET
from saraug.learning.networks.compact import ASPECT_COUNT, AspectMarginalization
from saraug.learning.training.batch import Batch

# Of the distribution that spreads a chip's soft label over neighbouring aspects.
VON_MISES_CONCENTRATION = 4


def compute_principal_axis_angles(masks: Tensor) -> Tensor:
    """Return each target's principal axis, in radians from the range axis and modulo π, for N×H×W `masks`."""
    weights = (masks == TARGET).float()
    weights /= weights.sum((1, 2), keepdim=True).clamp_(min=1)
    row_weights, column_weights = weights.sum(2), weights.sum(1)
    rows, columns = (torch.arange(size, device=masks.device) - size // 2 for size in masks.shape[1:])
    rows = rows - (row_weights * rows).sum(1, keepdim=True)
    columns = columns - (column_weights * columns).sum(1, keepdim=True)
    covariance = ((weights * columns[:, None]).sum(2) * rows).sum(1)
    return torch.atan2(2 * covariance, (row_weights * rows**2).sum(1) - (column_weights * columns**2).sum(1)) / 2


class AspectLoss:
    """−log p(aspect | class), from the latest forward pass of `network`. Remove `hook` when training ends."""

    def __init__(self, network: nn.Module) -> None:
        layer = next(module for module in network.modules() if isinstance(module, AspectMarginalization))
        self.hook = layer.register_forward_pre_hook(self._store_logits)

    def __call__(self, batch: Batch) -> Tensor:
        """Return the scalar loss for `batch`, which must have masks and have just passed through the network."""
        labels, masks = batch.labels, batch.masks
        assert masks is not None
        angles = torch.arange(ASPECT_COUNT, device=labels.device) * math.pi / ASPECT_COUNT
        targets = (
            VON_MISES_CONCENTRATION * torch.cos(2 * (compute_principal_axis_angles(masks[:, 0])[:, None] - angles))
        ).softmax(1)
        # Rows after the labelled samples belong to outliers.
        logits = (
            self.logits[: len(labels)].unflatten(1, (-1, ASPECT_COUNT)).take_along_dim(labels[:, None, None], 1)[:, 0]
        )
        return nn.functional.cross_entropy(logits.float(), targets)

    def _store_logits(self, _: nn.Module, inputs: tuple[Tensor]) -> None:
        self.logits = inputs[0]
