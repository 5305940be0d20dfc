"""A recipe's optimizers and learning-rate schedule."""

import math

import torch
from torch import Tensor, nn
from torch.optim import AdamW, Optimizer

from saraug.settings.learning import Recipe

WARM_UP_FRACTION = 0.2
# Muon's learning rate is this multiple of AdamW's.
MUON_LR_SCALE, MUON_WEIGHT_DECAY, MUON_MOMENTUM = 20 / 3, 0.1, 0.9
NEWTON_SCHULZ_COEFFICIENTS, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 3


def build_optimizers(network: nn.Module, recipe: Recipe) -> list[Optimizer]:
    """Return fused AdamW for `network`, and with `recipe.deep`, Muon for its convolutions of several input channels."""
    muon_parameters: list[Tensor] = []
    adam_parameters: list[Tensor] = []
    for parameter in network.parameters():
        uses_muon = recipe.deep and parameter.ndim == 4 and parameter.shape[1] > 1
        (muon_parameters if uses_muon else adam_parameters).append(parameter)
    adam = AdamW(adam_parameters, recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True)
    return [adam, ConvMuon(muon_parameters, {"lr": recipe.learning_rate})] if muon_parameters else [adam]


def preload_optimizers() -> None:
    """Import torch's compiler, as a process's first optimizer does. It takes seconds, so a fork server calls this."""
    AdamW([torch.empty(0)])


def compute_lr_factor(schedule: str, progress: float) -> float:
    """Return the factor on the peak learning rate under `schedule`, at the fraction `progress` of the training run.

    This is a function for `LambdaLR`. torch's `OneCycleLR` cannot follow a linear warm-up with a cosine, and
    `SequentialLR` cannot end a warm-up between two steps.
    """
    if schedule == "step":
        return 0.1 if progress >= 50 / 60 else 1
    if progress < WARM_UP_FRACTION:
        return 0.04 + 0.96 * progress / WARM_UP_FRACTION
    return (1 + math.cos(math.pi * (progress - WARM_UP_FRACTION) / (1 - WARM_UP_FRACTION))) / 2


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return the 2-D `matrix` with its larger singular values moved close to 1, by Newton–Schulz iterations."""
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    is_tall = matrix.shape[0] > matrix.shape[1]
    wide = (matrix.T if is_tall else matrix) / (matrix.norm() + 1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = wide @ wide.T
        wide = torch.addmm(wide, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), wide, beta=linear)
    return wide.T if is_tall else wide


class ConvMuon(Optimizer):
    """Muon (Jordan et al., 2024) for convolution weights: they follow their orthogonalized Nesterov momentum.

    `torch.optim.Muon` takes only matrices, and always computes in bfloat16, which is slow on a CPU that lacks it.
    """

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update each weight that has a gradient, at `MUON_LR_SCALE` times the `lr` of the only parameter group."""
        (group,) = self.param_groups
        rate = group["lr"] * MUON_LR_SCALE
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            momentum = self.state[weight]["momentum"].mul_(MUON_MOMENTUM).add_(weight.grad)
            # Channels last, as the weights are stored.
            nesterov = weight.grad.add(momentum, alpha=MUON_MOMENTUM).permute(0, 2, 3, 1)
            update = orthogonalize_matrix(nesterov.flatten(1)).reshape(nesterov.shape).permute(0, 3, 1, 2)
            weight.mul_(1 - rate * MUON_WEIGHT_DECAY).sub_(update.float().mul_(rate))
