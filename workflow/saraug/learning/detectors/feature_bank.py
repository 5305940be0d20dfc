"""The training chips' spatial features as unit vectors, quantized to about 1.5 bits per value.

The vectors are rotated to their principal channels and grid cells, rounded to one step size and deflated, so weak
components take almost no space. The error is isotropic noise, which barely changes a cosine in a thousand dimensions.
"""

import zlib
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional


def quantize_features(vectors: Tensor, channel_count: int, step_size: float) -> dict[str, Tensor]:
    """Return the tensors that `FeatureBank` reads, for unit `vectors` that are flattened channel × cell grids."""
    grids = vectors.unflatten(1, (channel_count, -1))
    channel_basis, cell_basis = (
        torch.linalg.eigh(samples.T @ samples)[1].half() for samples in (grids.mT.flatten(0, 1), grids.flatten(0, 1))
    )
    rotated = _rotate_features(vectors, channel_basis, cell_basis)
    codes = (rotated / max(step_size, float(rotated.abs().max()) / 127)).round()
    # Makes each vector's cosine with its own code 1, which leaves the other cosines unbiased.
    scales = 1 / (codes * rotated).sum(1).clamp(min=1)
    compressor = zlib.compressobj(memLevel=9, strategy=zlib.Z_RLE)
    compressed = compressor.compress(codes.to("cpu", torch.int8).numpy().T.tobytes()) + compressor.flush()
    compressed_codes = torch.frombuffer(bytearray(compressed), dtype=torch.uint8).to(vectors.device)
    return {"codes": compressed_codes, "scales": scales, "channels": channel_basis, "cells": cell_basis}


def _rotate_features(vectors: Tensor, channel_basis: Tensor, cell_basis: Tensor) -> Tensor:
    grids = vectors.unflatten(1, (len(channel_basis), len(cell_basis))) @ cell_basis.to(vectors)
    return (grids.mT.flatten(0, 1) @ channel_basis.to(vectors)).reshape(vectors.shape)


class FeatureBank:
    """One stage's vectors in a detector's `state`: from `quantize_features`, or unquantized under the key `views`."""

    def __init__(self, state: Mapping[str, Tensor], stage: int) -> None:
        self.labels = state["labels"]
        self.state = {key.rpartition(".")[0]: tensor for key, tensor in state.items() if key.endswith(f".{stage}")}
        self._columns_by_class: dict[int, Tensor] = {}

    def build_queries(self, spatial_features: Tensor) -> Tensor:
        """Centre, normalize and rotate `spatial_features` as the bank's vectors were."""
        queries = functional.normalize(spatial_features - self.state["mean"])
        if "codes" not in self.state:
            return queries
        return _rotate_features(queries, self.state["channels"], self.state["cells"])

    def compute_cosines(self, queries: Tensor, label: int) -> Tensor:
        """Return a row per query and a column per vector of the class `label`, which is decoded on first use."""
        if label not in self._columns_by_class:
            rows = (self.labels == label).nonzero()[:, 0]
            if "codes" in self.state:
                codes = torch.from_numpy(self._codes.take(rows.cpu().numpy(), 1))
                self._columns_by_class[label] = codes.to(queries) * self.state["scales"][rows].to(queries)
            else:
                self._columns_by_class[label] = self.state["views"][rows].T.to(queries)
        return queries @ self._columns_by_class[label]

    @cached_property
    def _codes(self) -> np.ndarray:
        shape = len(self.state["mean"]), len(self.labels)
        data = zlib.decompressobj().decompress(self.state["codes"].cpu().numpy().data, shape[0] * shape[1])
        return np.frombuffer(data, np.int8).reshape(shape)
