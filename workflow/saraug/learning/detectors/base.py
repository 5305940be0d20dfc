"""The interface of a detector, and the network outputs that it scores. A higher score means in-distribution."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from saraug.learning.networks.base import extract_features
from saraug.learning.networks.tta import ForwardFn, average_over_shifts

BATCH_SIZE = 128
# The pixels of a forward pass whose feature maps stay in the CPU's cache.
MAX_BATCH_PIXELS = 64 * 64 * 64
MAX_GRID_SIZE = 4


@dataclass
class Outputs:
    """The outputs of `network` for `images` in 0..1, which all detectors share. Each tensor has a row per chip."""

    network: nn.Module
    images: Tensor
    logits: Tensor
    # Each stage's feature map, averaged over its positions.
    features: list[Tensor]
    # The feature map of the last stage but one, pooled to a grid of at most 4×4 and flattened.
    spatial_features: Tensor
    # The same for the stage before.
    early_spatial_features: Tensor
    average_shifts: bool = False
    # The mask of chips whose outputs come from the unshifted image alone, and the scores that were computed to decide
    # that. None without early exit.
    exited_early: Tensor | None = None
    exit_scores: Tensor | None = None

    @classmethod
    def from_tensors(cls, network: nn.Module, images: Tensor, tensors: list[Tensor], average_shifts: bool) -> Outputs:
        """Wrap `tensors`: the logits, the two spatial feature maps, then each stage's pooled features."""
        logits, spatial_features, early_spatial_features, *features = tensors
        return cls(network, images, logits, features, spatial_features, early_spatial_features, average_shifts)

    def select_rows(self, rows: Tensor) -> Outputs:
        """Select chips by index or by boolean mask."""
        tensors: dict = {name: value[rows] for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, features=[stage_features[rows] for stage_features in self.features], **tensors)


class EarlyExitCriterion(NamedTuple):
    """A chip skips the shifted passes if its unshifted logit margin and detector score both reach these values."""

    min_margin: float
    min_score: float


class Detector:
    """Scores how closely chips match the training set. `fit` stores its tensors in `state`, which is saved."""

    def __init__(self) -> None:
        self.state: dict[str, Tensor] = {}

    def fit(self, outputs: Outputs, labels: Tensor) -> None:
        """Fit to the training chips' `outputs` and class indices. A detector on logits alone needs no fit."""

    def score(self, outputs: Outputs) -> Tensor:
        """Return one score per chip of `outputs`. A higher score means in-distribution."""
        raise NotImplementedError

    @property
    def early_exit(self) -> EarlyExitCriterion | None:
        """None if every chip needs all passes of the test-time augmentation."""
        return None


def get_spatial_stages(stage_count: int) -> tuple[int, int]:
    """Return the indices of the stages of `spatial_features` and of `early_spatial_features`."""
    return max(0, stage_count - 2), max(0, stage_count - 3)


def map_batches(forward: ForwardFn, images: Tensor, batch_size: int) -> list[Tensor]:
    """Apply `forward` to `batch_size` images at a time. A traced graph takes any number of images at once."""
    if torch.jit.is_tracing() or len(images) <= batch_size:
        return forward(images)
    return [torch.cat(tensors) for tensors in zip(*map(forward, images.split(batch_size)), strict=True)]


def forward_unshifted(network: nn.Module, images: Tensor) -> list[Tensor]:
    """Return the tensors that `Outputs.from_tensors` takes, without test-time augmentation."""

    def forward_batch(batch: Tensor) -> list[Tensor]:
        logits, feature_maps = extract_features(network, batch)
        grids = (
            functional.adaptive_avg_pool2d(maps.detach(), min(MAX_GRID_SIZE, *map(int, maps.shape[2:]))).flatten(1)
            for maps in (feature_maps[stage] for stage in get_spatial_stages(len(feature_maps)))
        )
        return [logits, *grids, *(maps.mean((2, 3)) for maps in feature_maps)]

    return map_batches(forward_batch, images, max(1, MAX_BATCH_PIXELS // math.prod(map(int, images.shape[2:]))))


def compute_outputs(
    network: nn.Module,
    images: Tensor,
    average_shifts: bool = False,
    min_margin: float | None = None,
    with_gradient: bool = False,
) -> Outputs:
    """Run `network` on `images` in 0..1, without early exit. `min_margin` is that of `average_over_shifts`."""
    forward = partial(forward_unshifted, network)

    def forward_averaged(batch: Tensor) -> list[Tensor]:
        return average_over_shifts(forward, batch, forward(batch), min_margin)

    with torch.set_grad_enabled(with_gradient):
        tensors = map_batches(forward_averaged if average_shifts else forward, images, 2 * BATCH_SIZE)
    return Outputs.from_tensors(network, images, tensors, average_shifts)


def perturb_inputs(outputs: Outputs, step_size: float, get_confidence: Callable[[Outputs], Tensor]) -> Outputs:
    """Recompute `outputs` after one signed gradient step up the confidence, of `step_size` on the −1..1 input."""
    if not step_size:
        return outputs
    perturbed = []
    for batch in outputs.images.split(BATCH_SIZE):
        with torch.enable_grad():
            images = batch.clone().requires_grad_()
            batch_outputs = compute_outputs(outputs.network, images, outputs.average_shifts, with_gradient=True)
            (gradient,) = torch.autograd.grad(get_confidence(batch_outputs).sum(), images)
        perturbed.append(batch + step_size / 2 * gradient.sign())
    return compute_outputs(outputs.network, torch.cat(perturbed), outputs.average_shifts)
