"""The training chips on the device, and the geometric augmentation that crops a batch from them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from saraug.augment.depression import compute_stretch_factors, reflect_indices, stretch_shadow_rows
from saraug.learning.training.random import (
    sample_bernoulli,
    sample_indices,
    sample_log_uniform,
    sample_symmetric_uniform,
    sample_uniform,
)
from saraug.settings.learning import OnlineAugmentationConfig

# Only ratios of sines and cosines matter, so a chip with no depression angle can be assigned a typical one.
DEFAULT_DEPRESSION_DEG, DEPRESSION_RANGE_DEG = 17.0, (3.0, 80.0)


@dataclass
class DeviceChips:
    """All of a training set's images and masks, on one device."""

    # M×1×H×W intensities, with a margin around the crop. A chip's `pose_count` poses are consecutive.
    images: Tensor
    # K×M×H×W, from K mask sources: a provided outline may leak the label, so automatic masks are used beside it.
    masks: Tensor | None = None
    # K×M×W: the row, from the centre, at which each column's shadow starts. Set together with `masks`.
    shadow_edges: Tensor | None = None
    # One value per chip, NaN where it is unknown.
    depressions_deg: Tensor | None = None
    pose_count: int = 1
    # The crop's centre lies this many rows above the chip's.
    crop_offset_px: int = 0


@dataclass
class RandomAffineCrop:
    """Crops `crop_px` with the random shift, horizontal flip, zoom, rotation and depression change of `config`.

    They share one nearest-neighbour resampling, which keeps the speckle statistics.
    """

    crop_px: int
    config: OnlineAugmentationConfig

    def __call__(self, chips: DeviceChips, indices: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return N×1×crop×crop images for N `indices` into `chips`, and their masks if `chips` has masks."""
        config, (height, width) = self.config, chips.images.shape[2:]
        image_indices = indices * chips.pose_count
        if chips.pose_count > 1:
            image_indices += sample_indices(chips.pose_count, indices)
        # The source coordinates of each output pixel, from the centre.
        axis = torch.arange(self.crop_px, device=indices.device) - self.crop_px // 2
        rows, columns = (
            sample_indices(2 * config.shift_px + 1, indices).view(-1, 1, 1, 1) - config.shift_px + offsets
            for offsets in (axis[:, None] - chips.crop_offset_px, axis)
        )
        columns = torch.where(sample_bernoulli(config.mirror_share, indices), self.crop_px % 2 - 1 - columns, columns)
        zoom = sample_log_uniform(config.zoom, indices)
        angle = sample_symmetric_uniform(math.radians(config.turn_deg), indices)
        target_stretch, shadow_stretch = self._sample_range_stretches(chips, indices)
        rows, columns = rows / (zoom * target_stretch), columns / zoom
        rows, columns = rows * angle.cos() + columns * angle.sin(), columns * angle.cos() - rows * angle.sin()
        mask_sources = sample_indices(1 if chips.masks is None else len(chips.masks), indices)
        if chips.shadow_edges is not None:
            column_indices = (columns + (width // 2 + 0.5)).long().clamp_(0, width - 1)
            edges = chips.shadow_edges[mask_sources, image_indices].gather(1, column_indices.flatten(1)).view_as(rows)
            # The vehicle rotates, but its shadow still points away from the radar.
            columns = columns - (edges - rows).clamp_(min=0) * angle.tan().clamp(-1, 1)
            rows = stretch_shadow_rows(rows, edges, target_stretch, shadow_stretch)
        rows, columns = (
            reflect_indices(rows.round_() + height // 2, height),
            reflect_indices(columns.round_() + width // 2, width),
        )
        flat_indices = (rows * width + columns).long() + image_indices.view(-1, 1, 1, 1) * (height * width)
        images = chips.images.take(flat_indices).float()
        if chips.masks is None:
            return images, None
        return images, chips.masks.take(flat_indices + mask_sources.view(-1, 1, 1, 1) * chips.images.numel())

    def _sample_range_stretches(self, chips: DeviceChips, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the factors (N×1×1×1) by which a random depression change lengthens the target and the shadow."""
        probability = 0 if chips.masks is None else self.config.depression_share
        change_deg = sample_uniform(*self.config.depression_deg, indices) * sample_bernoulli(probability, indices)
        stored_deg = chips.depressions_deg
        from_deg = torch.full_like(change_deg, math.nan) if stored_deg is None else stored_deg[indices]
        from_deg = from_deg.nan_to_num(DEFAULT_DEPRESSION_DEG).clip(*DEPRESSION_RANGE_DEG).view_as(change_deg)
        target_stretch, shadow_stretch = compute_stretch_factors(
            from_deg, (from_deg + change_deg).clip(*DEPRESSION_RANGE_DEG), torch
        )
        return target_stretch.float(), shadow_stretch.float()
