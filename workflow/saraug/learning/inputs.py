"""Converts chip sets to tensors in 0..1, and labels to class indices."""

from collections.abc import Iterable

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from saraug.formats.vehicles import get_class_key
from saraug.learning import pixels


def crop_to_tensor(images: np.ndarray, size_px: int) -> Tensor:
    """Return the central N×1×`size_px`×`size_px` crops of N×H×W `images`, padded by reflection if they are smaller."""
    return torch.from_numpy(pixels.center_crop(images, size_px))


def build_input_tensor(chips: xr.Dataset, crop_px: int, margin_px: int = 0) -> Tensor:
    """Return `chips` as N×1×S×S float32 intensities in 0..1, where S = `crop_px` + 2 · `margin_px`."""
    return torch.from_numpy(pixels.build_input_array(chips, crop_px, margin_px))


def stack_input_tensors(blocks: Iterable[xr.Dataset], crop_px: int) -> Tensor:
    """Return the chips of all `blocks` as N×1×`crop_px`×`crop_px` float32 intensities in 0..1."""
    return torch.cat([build_input_tensor(block, crop_px) for block in blocks])


def get_class_indices(labels: Iterable[str], classes: list[str]) -> Tensor:
    """Return the index in `classes` of each of `labels`, in any spelling, or −1 for a label that is not there."""
    indices = {get_class_key(name): index for index, name in enumerate(classes)}
    return torch.tensor([indices.get(get_class_key(label), -1) for label in labels], dtype=torch.long)
