"""Outlier exposure (Hendrycks et al., 2019; Eq. 3 of Geng et al.)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from saraug.learning.networks.base import compute_logits
from saraug.learning.training.batch import Batch
from saraug.settings.learning import Recipe


def compute_oe_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Return −log p_y(x) − λ/C Σ_c log p_c(x′), for an outlier x′ and λ = `recipe.outlier_weight`, and the logits."""
    batch = batch.add_noise()
    assert batch.outliers is not None
    # One forward pass, so that batch-norm statistics cannot distinguish the outliers.
    logits, outlier_logits = compute_logits(network, torch.cat([batch.images, batch.outliers])).split(len(batch.labels))
    uniform_loss = -outlier_logits.log_softmax(1).mean()
    return functional.cross_entropy(logits, batch.labels) + recipe.outlier_weight * uniform_loss, logits
