"""Mixup (Zhang et al., 2018)."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from saraug.learning.networks.base import compute_logits
from saraug.learning.training.batch import Batch
from saraug.settings.learning import Recipe


def compute_mixup_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Return −λ log p_y − (1 − λ) log p_y′ on λx + (1 − λ)x′, and the logits. λ ~ Beta(α, α), α = `mixup_alpha`."""
    alpha = batch.images.new_full((), recipe.mixup_alpha)
    weight = torch.distributions.Beta(alpha, alpha, validate_args=False).sample()
    # x gets the larger weight, so that the logged accuracy against y is meaningful.
    weight, partners = weight.maximum(1 - weight), torch.randperm(len(batch.labels), device=batch.labels.device)
    # The noise comes last, since mixing two noise samples would lower its variance.
    mixed = replace(batch, images=torch.lerp(batch.images[partners], batch.images, weight))
    logits = compute_logits(network, mixed.add_noise().images)
    loss, partner_loss = (functional.cross_entropy(logits, labels) for labels in (batch.labels, batch.labels[partners]))
    return weight * loss + (1 - weight) * partner_loss, logits
