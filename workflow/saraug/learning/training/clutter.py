"""Transforms that replace the background clutter. They need masks.

In both, `backgrounds` (one value per sample) is each training chip's clutter level as a magnitude, `scale` is the
chips' intensity scale, and `device` holds the tiles.
"""

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from saraug.augment.gain import apply_gain
from saraug.augment.transfer import compute_pool_level, has_same_grey_scale
from saraug.chips.intensity import to_grey, to_magnitude
from saraug.formats.mask import CLUTTER
from saraug.learning.inputs import crop_to_tensor
from saraug.learning.training.random import sample_bernoulli, sample_crops, sample_indices, sample_symmetric_uniform
from saraug.learning.training.scattering import sample_terrain_db
from saraug.learning.training.transforms import Transform

# The new clutter's level differs from the chip's original level by up to this much.
LEVEL_JITTER_DB = 3.5


class PoolClutter(Transform):
    """With `probability`, takes the clutter from a random tile of `pool`, by the rules of the step `transfer`.

    Tiles smaller than `crop_px` are padded by reflection.
    """

    def __init__(
        self,
        pool: xr.Dataset,
        crop_px: int,
        backgrounds: np.ndarray,
        scale: str,
        device: torch.device,
        probability: float,
    ) -> None:
        super().__init__(probability=probability)
        # `levels` is set where the tiles are normalized to the pool's mean, rather than pasted as stored.
        tiles, self.levels, self.scale = pool.image.values, None, scale
        if not has_same_grey_scale(scale, pool):
            tiles = to_grey(to_magnitude(tiles, pool.attrs["scale"]) / compute_pool_level(pool), scale)
            self.levels = torch.from_numpy(to_grey(backgrounds, scale)).float().view(-1, 1, 1, 1).to(device)
        self.tiles = crop_to_tensor(tiles, max(crop_px, min(tiles.shape[1:]))).float().to(device)

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        assert masks is not None
        clutter = sample_crops(self.tiles, images.shape[-1], sample_indices(len(self.tiles), indices))
        if self.levels is not None:
            # A gain on magnitudes is a sum in decibels, and a product on the other scales.
            levels = self.levels[indices]
            clutter = (clutter + levels - 1 if self.scale == "decibel" else clutter * levels).clamp_(0, 1)
        return torch.where(masks == CLUTTER, clutter, images)


class TrainingSetClutter(Transform):
    """With `probability`, takes the clutter from one of the M×H×W `tiles`, which come from the training chips.

    It keeps the chip's clutter level, which indicates how bright the vehicle is. With `terrain_probability`, it gets
    a terrain texture of any level instead.
    """

    def __init__(
        self,
        tiles: np.ndarray,
        backgrounds: np.ndarray,
        scale: str,
        device: torch.device,
        probability: float,
        terrain_probability: float,
    ) -> None:
        super().__init__(probability=probability)
        self.tile_levels_db, self.chip_levels_db = (
            torch.from_numpy(20 * np.log10(np.maximum(levels, 1e-6))).float().view(-1, 1, 1, 1).to(device)
            for levels in (to_magnitude(tiles, scale).mean((1, 2)), backgrounds)
        )
        self.tiles, self.scale = torch.from_numpy(tiles)[:, None].float().to(device), scale
        self.median_level_db, self.terrain_probability = float(self.tile_levels_db.median()), terrain_probability

    def transform_images(self, images: Tensor, masks: Tensor | None, indices: Tensor) -> Tensor:
        assert masks is not None
        crop_px, tile_indices = images.shape[-1], sample_indices(len(self.tiles), indices)
        level_db = self.chip_levels_db[indices] + sample_symmetric_uniform(LEVEL_JITTER_DB, indices)
        if self.terrain_probability:
            terrain_db = self.median_level_db + sample_terrain_db(crop_px, indices)
            level_db = torch.where(sample_bernoulli(self.terrain_probability, indices), terrain_db, level_db)
        tiles, gain_db = sample_crops(self.tiles, crop_px, tile_indices), level_db - self.tile_levels_db[tile_indices]
        return torch.where(masks == CLUTTER, apply_gain(tiles, gain_db, self.scale), images)
