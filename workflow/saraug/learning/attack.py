"""The L∞ projected gradient descent (PGD) attack."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from saraug.learning.networks.base import compute_logits


def run_pgd_attack(network: nn.Module, images: Tensor, labels: Tensor | None, epsilon: float, steps: int) -> Tensor:
    """Return adversarial versions of N×1×H×W `images` in 0..1, after `steps` steps of ε/4 from a random start.

    The attack maximizes the cross-entropy of `network` to the N `labels` or, if they are None, to the uniform
    distribution. `epsilon` is the largest change to a pixel, in units of 1/255.
    """
    radius = epsilon / 255
    low, high = (images - radius).clamp_(min=0), (images + radius).clamp_(max=1)
    adversarial = torch.empty_like(images).uniform_(-radius, radius).add_(images).clamp_(low, high)
    with _freeze_network(network), torch.enable_grad():
        for _ in range(steps):
            logits = compute_logits(network, adversarial.requires_grad_())
            loss = -logits.log_softmax(1).mean() if labels is None else functional.cross_entropy(logits, labels)
            (gradient,) = torch.autograd.grad(loss, adversarial)
            adversarial = adversarial.detach().add_(gradient.sign_(), alpha=radius / 4).clamp_(low, high)
    return adversarial


@contextmanager
def _freeze_network(network: nn.Module) -> Iterator[None]:
    """Disable weight gradients, dropout and updates of batch-norm statistics within the context."""
    was_training, trainable = network.training, [weight for weight in network.parameters() if weight.requires_grad]
    network.eval().requires_grad_(False)
    try:
        yield
    finally:
        network.train(was_training)
        for weight in trainable:
            weight.requires_grad_()
