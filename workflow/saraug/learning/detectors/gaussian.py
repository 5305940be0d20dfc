"""Class-conditional Gaussians with one shared, shrunk covariance."""

from collections.abc import Mapping

import torch
from torch import Tensor


def fit_gaussians(features: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Return the class means, and a matrix that whitens deviations from them.

    Ledoit-Wolf shrinkage keeps the covariance invertible with fewer chips than features.
    """
    features = features.double()
    classes, indices = labels.unique(return_inverse=True)
    means = torch.stack([features[labels == label].mean(0) for label in classes])
    deviations = features - means[indices]
    sample_count, feature_count = deviations.shape
    covariance = deviations.T @ deviations / sample_count
    target = torch.eye(feature_count).to(features) * (covariance.trace() / feature_count).clamp(min=1e-12)
    variance = (deviations.square().sum(1).square().mean() - covariance.square().sum()) / sample_count
    shrinkage = (variance / (covariance - target).square().sum().clamp(min=1e-300)).clamp(1e-6, 1)
    eigenvalues, eigenvectors = torch.linalg.eigh(torch.lerp(covariance, target, shrinkage))
    return means, eigenvectors / eigenvalues.sqrt()


def sum_squared_distances(state: Mapping[str, Tensor], features: list[Tensor]) -> Tensor:
    """Sum `compute_min_squared_distance` over the stages, with `means.N` and `whitening.N` from `state`."""
    distances = [
        compute_min_squared_distance(stage_features, state[f"means.{stage}"], state[f"whitening.{stage}"])
        for stage, stage_features in enumerate(features)
    ]
    return torch.stack(distances).sum(0)


def compute_min_squared_distance(features: Tensor, means: Tensor, whitening: Tensor) -> Tensor:
    """Return each row's squared Mahalanobis distance to the nearest of `means`, in the dtype of `means`."""
    whitening = whitening.to(means)
    points, centres = features.to(means) @ whitening, means @ whitening
    squared_distances = points.square().sum(1, keepdim=True) - 2 * points @ centres.T + centres.square().sum(1)
    return squared_distances.amin(1).clamp(min=0)
