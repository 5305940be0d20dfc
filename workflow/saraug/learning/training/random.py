"""Per-sample random values from torch's global generator.

In each function, `indices` (N) holds the batch's sample indices, and gives the batch size and the device.
"""

import math

import torch
from torch import Tensor


def sample_uniform(low: float, high: float, indices: Tensor) -> Tensor:
    """Return N×1×1×1 values that are uniform between `low` and `high`, which may come in either order."""
    return torch.empty(len(indices), 1, 1, 1, device=indices.device).uniform_(*sorted((low, high)))


def sample_symmetric_uniform(limit: float, indices: Tensor) -> Tensor:
    """Return N×1×1×1 values that are uniform in ±`limit`."""
    return sample_uniform(-limit, limit, indices)


def sample_log_uniform(bounds: tuple[float, float], indices: Tensor) -> Tensor:
    """Return N×1×1×1 values within the positive `bounds` whose logarithm is uniform."""
    return sample_uniform(math.log(bounds[0]), math.log(bounds[1]), indices).exp_()


def sample_bernoulli(probability: float, indices: Tensor) -> Tensor:
    """Return N×1×1×1 booleans, each true with `probability`."""
    return sample_uniform(0, 1, indices) < probability


def sample_indices(count: int, indices: Tensor) -> Tensor:
    """Return N integers that are uniform in 0..`count` − 1."""
    return torch.randint(count, indices.shape, device=indices.device)


def sample_crops(images: Tensor, size_px: int, indices: Tensor) -> Tensor:
    """Return N×1×`size_px`×`size_px` crops of `images[indices]` at random positions. `images` is M×1×H×W."""
    tops, lefts = (sample_indices(extent - size_px + 1, indices) for extent in images.shape[2:])
    return images[:, 0].unfold(1, size_px, 1).unfold(2, size_px, 1)[indices, tops, lefts][:, None]
