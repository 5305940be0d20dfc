"""Clusters of neighbouring views. Errors within a cluster are correlated, so the cluster is the resampling unit."""

import numpy as np
import pandas as pd

from saraug.formats.vehicles import get_class_key

SECTOR_DEG = 30
# Without azimuths, a class gets as many clusters as a circle has sectors, if it has enough chips.
MAX_CLUSTERS_PER_CLASS, MIN_CHIPS_PER_CLUSTER = 360 // SECTOR_DEG, 3
THUMBNAIL_PX, KMEANS_ITERATIONS = 12, 10


def assign_clusters(table: pd.DataFrame, thumbnails: np.ndarray) -> np.ndarray:
    """Return each chip's cluster name: its class, and its azimuth sector or else its k-means cluster in the class.

    `table` has the columns label, azimuth (degrees) and source. `thumbnails` has shape (chips, pixels).
    Chips with the same source get the same cluster.
    """
    cluster_indices, class_keys = np.zeros(len(table), int), table.label.map(get_class_key).to_numpy(object)
    azimuths = table.azimuth.to_numpy(float)
    for rows in pd.Series(class_keys).groupby(class_keys).indices.values():
        # A single azimuth for a whole class is a placeholder.
        has_azimuths = np.ptp(azimuths[rows]) > 0
        cluster_indices[rows] = azimuths[rows] % 360 // SECTOR_DEG if has_azimuths else _run_kmeans(thumbnails[rows])
    names = pd.Series(class_keys + "/" + cluster_indices.astype(str).astype(object))
    return names.groupby(table.source.to_numpy()).transform("first").to_numpy()


def _run_kmeans(thumbnails: np.ndarray) -> np.ndarray:
    """Cluster by correlation. Importing scikit-learn's k-means takes longer than scoring a small experiment."""
    vectors = _normalize_rows(thumbnails - thumbnails.mean(1, keepdims=True))
    cluster_count = min(MAX_CLUSTERS_PER_CLASS, -(-len(thumbnails) // MIN_CHIPS_PER_CLUSTER))
    centroids = vectors[np.random.default_rng(0).permutation(len(vectors))[:cluster_count]]
    for _ in range(KMEANS_ITERATIONS):
        assignments = (vectors @ centroids.T).argmax(1)
        centroids = _normalize_rows(np.eye(cluster_count)[assignments].T @ vectors)
    return assignments


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-9)
