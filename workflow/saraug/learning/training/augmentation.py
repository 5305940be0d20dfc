"""Resolves a recipe's online augmentation for a training set, and loads the set onto the device."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from saraug.augment.depression import find_shadow_start_rows, has_phase_history
from saraug.augment.own_clutter import extract_background
from saraug.augment.segment import add_unvalidated_masks, compute_validated_masks, is_segmentation_reliable
from saraug.augment.transfer import compute_background_means
from saraug.chips.framing import Frame, apply_frame
from saraug.chips.intensity import to_magnitude
from saraug.chips.model import join_chips, require_masks
from saraug.chips.rendering import ensure_grey_levels
from saraug.chips.sizing import crop_or_pad
from saraug.chips.storage import Chips
from saraug.learning.inputs import build_input_tensor, crop_to_tensor
from saraug.learning.training.affine_crop import DeviceChips
from saraug.learning.training.auto_policy import AutoAugmentationPolicy, is_few_shot
from saraug.learning.training.batch_augmenter import BatchAugmenter
from saraug.learning.training.clutter import PoolClutter, TrainingSetClutter
from saraug.learning.training.sampling import TrainValSplit
from saraug.learning.training.transforms import Transform
from saraug.settings.learning import Recipe
from saraug.settings.steps import Poses

MAX_CLUTTER_TILES, MAX_PROBE_CHIPS, IMAGES_PER_BLOCK = 1024, 256, 256
POSE_STEP_DEG, POSE_SHIFTS_M = 1, [(0.0, 0.0), (0.1, 0.1)]


class _ChipBuffer(NamedTuple):
    """One block of chips, cropped with a margin. `masks`, `shadow_edges` and `backgrounds` are empty without masks."""

    images: Tensor
    depressions_deg: np.ndarray
    masks: list[Tensor]
    shadow_edges: list[Tensor]
    backgrounds: list[np.ndarray]


class OnlineAugmentation:
    """The online augmentation of one training run.

    Args:
        split: Its training chips are loaded.
        pool: Clutter to paste the vehicles into, or None.
        recipe: Its `fresh` must be set.
        crop_window: How the chips are resized and cropped.
        scale: The intensity scale of the network's input.
        device: Holds the chips, and computes the batches.

    Attributes:
        training_augmenter: Loads batches of the training chips.
        policy: The resolved config, with the reason for each automatic value.
        crop_offset_px: How many rows the crop lies above the chips' centre.
        uses_masks: Whether the batches have masks.
        is_few_shot_with_masks: Whether they do, and there are few chips per class.
    """

    def __init__(
        self,
        split: TrainValSplit,
        pool: Chips | None,
        recipe: Recipe,
        crop_window: Frame,
        scale: str,
        device: torch.device,
    ) -> None:
        assert recipe.fresh
        chips, table = split.chips, split.training
        self.crop_window, self.crop_px, self.scale, self.device = crop_window, crop_window.crop_px, scale, device
        self.pool = pool.load() if pool else None
        probe_blocks = list(chips.iter_blocks(table.index[:: math.ceil(len(table) / MAX_PROBE_CHIPS)]))
        config = recipe.fresh.model_copy(update={"clutter_pool": "given"}) if pool else recipe.fresh
        self.has_provided_masks = all("mask" in block for block in probe_blocks)
        # Automatic masks assume a vehicle on open ground, which rescaled or tightly cropped objects are not.
        may_segment = config.needs_masks or (config.auto and not crop_window.window_px)
        self.can_segment = may_segment and is_segmentation_reliable(
            ensure_grey_levels(apply_frame(block, crop_window)) for block in probe_blocks
        )
        self.policy = policy = AutoAugmentationPolicy(config)
        policy.choose_poses(table, all(map(has_phase_history, probe_blocks)))
        policy.choose_transforms(table, self.has_provided_masks, self.can_segment, recipe.simulated)
        self.config = config = policy.config
        self.crop_offset_px = 0
        # A crop that the recipe sets stays centred.
        if config.needs_masks and self.can_segment and not (recipe.crop_px or crop_window.window_px):
            shape = probe_blocks[0].image.shape[1:]
            masks = np.concatenate(
                [crop_or_pad(compute_validated_masks(ensure_grey_levels(block))[0], shape) for block in probe_blocks]
            )
            self.crop_offset_px = policy.choose_crop_offset(masks, self.crop_px)
        margin_tenths = 4 if config.depression_share else 2 if config.turn_deg or config.zoom != (1, 1) else 0
        self.margin_px = config.shift_px + self.crop_offset_px + self.crop_px * margin_tenths // 10
        self.uses_masks = bool(pool) or config.needs_masks
        self.is_few_shot_with_masks = self.uses_masks and is_few_shot(table)
        offsets_deg = np.linspace(-config.pose_deg, config.pose_deg, 2 * math.ceil(config.pose_deg / POSE_STEP_DEG) + 1)
        self.pose_config = Poses(azimuth_offsets=offsets_deg.tolist(), shifts=POSE_SHIFTS_M)
        pose_count = len(offsets_deg) * len(POSE_SHIFTS_M) if config.pose_deg else 1
        self.clutter_tiles: list[np.ndarray] = []
        tile_stride = math.ceil(len(table) / MAX_CLUTTER_TILES) * pose_count
        blocks = chips.iter_blocks(table.index, max(1, IMAGES_PER_BLOCK // pose_count))
        buffers = [self._load_training_block(block, tile_stride) for block in blocks]
        self.training_augmenter = self._build_augmenter(buffers, pose_count)

    def build_outlier_augmenter(self, blocks: Iterable[xr.Dataset]) -> BatchAugmenter:
        """Return an augmenter with the training chips' config for the outlier chips in `blocks`.

        Outliers seldom have masks, and get unvalidated ones: any part of an outlier is an outlier too.
        """
        buffers = []
        for block in (apply_frame(block, self.crop_window) for block in blocks):
            masked_block = block if "mask" in block or not self.uses_masks else add_unvalidated_masks(block)
            buffers.append(self._crop_block(block, [masked_block["mask"].values] if self.uses_masks else []))
        return self._build_augmenter(buffers, 1)

    def _load_training_block(self, block: xr.Dataset, tile_stride: int) -> _ChipBuffer:
        """Synthesize the block's poses and masks, and add every `tile_stride`-th background to `clutter_tiles`."""
        if self.config.pose_deg:
            from saraug.augment.phase_history.estimate import estimate_scatterers
            from saraug.augment.poses import generate_poses

            block = join_chips(
                map(
                    ensure_grey_levels,
                    generate_poses(estimate_scatterers(block, self.pose_config.fit), self.pose_config),
                )
            )
        block, mask_sources = ensure_grey_levels(apply_frame(block, self.crop_window)), []
        if self.uses_masks and (self.has_provided_masks or not self.can_segment):
            mask_sources.append(require_masks(block, "fresh.clutter_pool" if self.pool else "fresh"))
        if self.uses_masks and self.can_segment:
            mask_sources.append(compute_validated_masks(block)[0])
        buffer = self._crop_block(block, mask_sources)
        if self.config.swap_share and not self.pool:
            images, masks = block.image.values[::tile_stride], np.maximum.reduce(mask_sources)[::tile_stride]
            tiles = (tile for tile in map(extract_background, images, masks, strict=True) if tile is not None)
            self.clutter_tiles += [crop_to_tensor(tile[None], buffer.images.shape[-1])[0, 0].numpy() for tile in tiles]
        return buffer

    def _crop_block(self, block: xr.Dataset, mask_sources: list[np.ndarray]) -> _ChipBuffer:
        images = build_input_tensor(block, self.crop_px, self.margin_px)
        size_px = images.shape[-1]
        return _ChipBuffer(
            # In float32, the margin for a depression change would triple the memory.
            images.half() if self.config.depression_share else images,
            block.depression.values.astype(float),
            [crop_to_tensor(masks, size_px)[:, 0] for masks in mask_sources],
            # The edges are located before the margin is added, because it may hold the vehicle's reflection.
            [
                crop_to_tensor(np.repeat(find_shadow_start_rows(masks)[:, None], 2, 1), size_px)[:, 0, 0]
                for masks in mask_sources
            ],
            [
                compute_background_means(to_magnitude(block.image.values, self.scale), masks).ravel()
                for masks in mask_sources[:1]
            ],
        )

    def _build_augmenter(self, buffers: list[_ChipBuffer], pose_count: int) -> BatchAugmenter:
        config, scale, device = self.config, self.scale, self.device
        images, depressions_deg, masks, shadow_edges, backgrounds = zip(*buffers, strict=True)
        chips = DeviceChips(torch.cat(images).to(device), pose_count=pose_count, crop_offset_px=self.crop_offset_px)
        chips.depressions_deg = torch.from_numpy(np.concatenate(depressions_deg)[::pose_count]).to(device)
        clutter: Transform | None = None
        if self.uses_masks:
            chips.masks = torch.cat(list(map(torch.stack, masks)), 1).to(device)
            chips.shadow_edges = torch.cat(list(map(torch.stack, shadow_edges)), 1).to(device)
            levels = np.concatenate(backgrounds, 1)[0, ::pose_count]
            if self.pool:
                clutter = PoolClutter(self.pool, self.crop_px, levels, scale, device, config.clutter_share)
            elif self.clutter_tiles:
                tiles = np.stack(self.clutter_tiles)
                clutter = TrainingSetClutter(tiles, levels, scale, device, config.swap_share, config.terrain_share)
        return BatchAugmenter(config, self.crop_px, scale, chips, clutter)
