"""Objectives that need only the noisy images and their labels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from saraug.learning.networks.base import compute_logits
from saraug.learning.training.batch import Batch
from saraug.settings.learning import Recipe


def compute_ce_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Cross-entropy, the baseline of Geng et al. (2023): −log p_y."""
    logits = compute_logits(network, batch.add_noise().images)
    return functional.cross_entropy(logits, batch.labels), logits


def compute_lsm_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """Label smoothing (Szegedy et al., 2016): −(1 − ε) log p_y − ε/(C−1) Σ_{c≠y} log p_c.

    ε is `recipe.label_smoothing`. Each wrong class gets ε/(C−1), as in Inkawhich et al.'s code; torch would give ε/C.
    """
    logits = compute_logits(network, batch.add_noise().images)
    targets = torch.full_like(logits, recipe.label_smoothing / (logits.shape[1] - 1))
    targets.scatter_(1, batch.labels[:, None], 1 - recipe.label_smoothing)
    return functional.cross_entropy(logits, targets), logits


def compute_cosine_loss(network: nn.Module, batch: Batch, recipe: Recipe) -> tuple[Tensor, Tensor]:
    """The cosine loss (Barz and Denzler, 2020): 1 − z_y / ‖z‖, for logits z. Its gradient is clipped."""
    logits = compute_logits(network, batch.add_noise().images)
    return 1 - functional.normalize(logits).gather(1, batch.labels[:, None]).mean(), logits
