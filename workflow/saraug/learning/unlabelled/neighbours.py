"""Nearest-neighbour search: candidates by thumbnail similarity, ranked by peak correlation over shifts and angles."""

from collections.abc import Iterator

import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans
from torch import Tensor
from torch.nn import functional

from saraug.chips.sizing import blur_images, crop_centre
from saraug.learning.unlabelled.templates import COMPARED_PX, rotate_templates

NEIGHBOUR_COUNT = 40
MAX_SHIFT_PX, ANGLES_DEG = 2, (-12, -8, -4, 0, 4, 8, 12)
THUMBNAIL_BLUR_PX, THUMBNAIL_STRIDE, THUMBNAIL_ANGLES_DEG = 1.5, 3, (-7, 0, 7)
# An inverted-file index: thumbnails are clustered, and a query is compared only with its nearest clusters.
CHIPS_PER_CLUSTER, PROBED_CLUSTERS = 500, 8
BATCH_SIZE, QUERY_BATCH_SIZE = 256, 512


def find_nearest_neighbours(queries: Tensor, templates: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices in `templates` of the neighbours of each of Q `queries`, and their correlations.

    Both inputs come from `compute_templates`. Both results are Q×NEIGHBOUR_COUNT, by descending correlation.
    If `queries is templates`, a chip is not its own neighbour.
    """
    candidates = _find_candidates(queries, templates)
    correlations, order = _compute_correlations(queries, templates, candidates).sort(descending=True, stable=True)
    return candidates.gather(1, order).numpy(), correlations.numpy()


def _find_candidates(queries: Tensor, templates: Tensor) -> Tensor:
    keys = _compute_thumbnails(templates, 0)
    keys = functional.normalize(keys - (mean := keys.mean(0)))
    thumbnails = (_compute_thumbnails(queries, angle_deg) for angle_deg in THUMBNAIL_ANGLES_DEG)
    views = torch.stack([functional.normalize(thumbnail - mean) for thumbnail in thumbnails], 1)
    # Arbitrary initial candidates remain if the probed clusters are too small. Their correlations will be low.
    candidates = (torch.arange(len(queries))[:, None] + 1 + torch.arange(NEIGHBOUR_COUNT)) % len(templates)
    similarities = torch.full(candidates.shape, -2.0)
    for query_indices, members in _iter_clusters(views[:, THUMBNAIL_ANGLES_DEG.index(0)], keys):
        for batch in query_indices.split(QUERY_BATCH_SIZE):
            cosines = (views[batch] @ keys[members].T).amax(1)
            if queries is templates:
                cosines[batch[:, None] == members] = -torch.inf
            similarities[batch], selected = torch.cat([similarities[batch], cosines], 1).topk(NEIGHBOUR_COUNT)
            candidates[batch] = torch.cat([candidates[batch], members.expand(len(batch), -1)], 1).gather(1, selected)
    return candidates


def _iter_clusters(queries: Tensor, keys: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each cluster of `keys`, yield the indices of the `queries` that probe it and the indices of its members."""
    if (cluster_count := len(keys) // CHIPS_PER_CLUSTER) <= PROBED_CLUSTERS:
        yield torch.arange(len(queries)), torch.arange(len(keys))
        return
    kmeans = MiniBatchKMeans(cluster_count, n_init=1, random_state=0).fit(keys.numpy())
    probed = torch.from_numpy(kmeans.transform(queries.numpy())).topk(PROBED_CLUSTERS, largest=False).indices
    for cluster in np.unique(kmeans.labels_):
        yield (probed == cluster).any(1).nonzero()[:, 0], torch.from_numpy(np.flatnonzero(kmeans.labels_ == cluster))


def _compute_thumbnails(templates: Tensor, angle_deg: float) -> Tensor:
    batches = (rotate_templates(batch.float(), angle_deg).numpy() for batch in templates.split(BATCH_SIZE))
    smoothed, stride = (
        (_crop_compared_region(blur_images(batch, THUMBNAIL_BLUR_PX)) for batch in batches),
        THUMBNAIL_STRIDE,
    )
    return torch.cat([torch.from_numpy(batch[:, 1::stride, 1::stride]).flatten(1) for batch in smoothed])


def _compute_correlations(queries: Tensor, templates: Tensor, candidates: Tensor) -> Tensor:
    side_px, peaks = COMPARED_PX + 2 * MAX_SHIFT_PX, []
    norms = torch.cat([_compute_norms(batch) for batch in templates.split(BATCH_SIZE)])
    for batch, batch_rows in zip(queries.split(BATCH_SIZE), candidates.split(BATCH_SIZE), strict=True):
        views = torch.stack(
            [crop_centre(rotate_templates(batch.float(), deg), side_px, side_px) for deg in ANGLES_DEG], 1
        )
        views /= _compute_norms(views.flatten(0, 1)).view(*views.shape[:2], 1, 1)
        for query_views, rows in zip(views, batch_rows, strict=True):
            windows = query_views.unfold(1, COMPARED_PX, 1).unfold(2, COMPARED_PX, 1).reshape(-1, COMPARED_PX**2)
            peaks.append((windows @ _crop_compared_region(templates[rows]).float().flatten(1).T).amax(0))
    return torch.stack(peaks) / norms[candidates]


def _compute_norms(templates: Tensor) -> Tensor:
    return _crop_compared_region(templates).float().flatten(1).norm(dim=1).clamp(min=1e-3)


def _crop_compared_region[Array](templates: Array) -> Array:
    return crop_centre(templates, COMPARED_PX, COMPARED_PX)
