"""Near-duplicate detection that tolerates cropping, mirroring, 90° rotation, resizing and tone curves.

Speckle identifies an image. Around each of a chip's strongest peaks, a binary descriptor records which pixels are
brighter than their neighbourhood. Two acquisitions of one object agree on about half of the bits, and duplicates on
most. Descriptors are sorted by many random subsets of their bits and only adjacent ones are compared, so the cost is
near-linear in the chip count.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import xarray as xr

from saraug.chips.intensity import to_magnitude
from saraug.chips.sizing import blur_images, crop_centre, resize_image, trim_padding

# Peaks are detected in a central region of this size, and in a thumbnail of the whole chip for scale invariance.
REGION_PX, MIN_CROP_PX, PEAK_COUNT = 128, 40, 20
THUMBNAIL_PX, THUMBNAIL_PEAK_COUNT = 64, 8
RADIUS_PX, FINE_SIGMA_PX, COARSE_SIGMA_PX = 9, 0.7, 1.4
# A descriptor samples its patch in a fixed random order, so that each byte covers the whole patch.
WORD_COUNT = 5
BIT_COUNT = 64 * WORD_COUNT
BIT_ORDER = np.random.default_rng(0).permutation((2 * RADIUS_PX + 1) ** 2)[:BIT_COUNT]
DESCRIPTORS_SHAPE = PEAK_COUNT + THUMBNAIL_PEAK_COUNT, WORD_COUNT
MIN_BIT_AGREEMENT = 0.73
SORT_COUNT, KEY_BYTES = 64, 4
# Batch sizes that fit in the CPU cache.
BATCH_DESCRIPTORS, BATCH_PAIRS = 16384, 256


def count_descriptor_matches(blocks: Iterable[xr.Dataset]) -> pd.DataFrame:
    """Return candidate pairs: the chip indices `first` and `second`, and their descriptors' `match_count`."""
    images = (image for block in blocks for image in _iter_object_crops(block))
    descriptors = np.fromiter(map(_compute_descriptors, images), np.dtype((np.uint64, DESCRIPTORS_SHAPE)))
    first, second = _find_candidate_pairs(descriptors)
    match_counts = np.zeros(len(first), int)
    for start in range(0, len(first), BATCH_PAIRS):
        batch = slice(start, start + BATCH_PAIRS)
        left, right = descriptors[first[batch]], descriptors[second[batch]]
        is_match = _is_match(left[:, :, None], right[:, None]) & left.any(2)[:, :, None]
        match_counts[batch] = np.minimum(is_match.any(1).sum(1), is_match.any(2).sum(1))
    return pd.DataFrame({"first": first, "second": second, "match_count": match_counts})


def _iter_object_crops(block: xr.Dataset) -> Iterator[np.ndarray]:
    """Crop each chip to its box, because adjacent objects in a scene share clutter without being duplicates."""
    images = np.sqrt(to_magnitude(block.image.values, block.attrs["scale"]))
    sizes = block.object_px.values if "object_px" in block.coords else np.full(len(images), np.nan)
    for image, size in zip(images, sizes, strict=True):
        yield crop_centre(image, *(int(np.fmin(side, np.maximum(size, MIN_CROP_PX))) for side in image.shape))


def _compute_descriptors(image: np.ndarray) -> np.ndarray:
    """Return a fixed-size array of descriptors, padded with zero rows."""
    image = trim_padding(image)
    region = crop_centre(image, *(min(side, REGION_PX) for side in image.shape))
    thumbnail = resize_image(image, (THUMBNAIL_PX,) * 2)
    patches = np.r_[_extract_patches(region, PEAK_COUNT, 2), _extract_patches(thumbnail, THUMBNAIL_PEAK_COUNT, 1)]
    bits = (_canonicalize_patches(patches) > 0).reshape(-1, (2 * RADIUS_PX + 1) ** 2).take(BIT_ORDER, 1)
    # Drop descriptors of flat regions, whose bits are unbalanced.
    bits = bits[np.abs(bits.sum(1) - BIT_COUNT / 2) < BIT_COUNT / 8]
    descriptors = np.zeros(DESCRIPTORS_SHAPE, np.uint64)
    descriptors[: len(bits)] = np.packbits(bits, 1).view(np.uint64)
    return descriptors


def _extract_patches(image: np.ndarray, count: int, stride: int) -> np.ndarray:
    """Return band-pass filtered patches around the `count` strongest peaks away from the edges."""
    side = 2 * RADIUS_PX + 1
    if min(image.shape) <= side:
        return np.empty((0, side, side), np.float32)
    # The median preserves edges, so the residual is speckle without the outline that similar objects share.
    speckle = image - _apply_median_filter(_apply_median_filter(image, stride).T, stride).T
    layers = np.stack([image, speckle])
    contrast, detail = blur_images(layers, FINE_SIGMA_PX) - blur_images(layers, COARSE_SIGMA_PX)
    interior = contrast[RADIUS_PX - 1 : 1 - RADIUS_PX, RADIUS_PX - 1 : 1 - RADIUS_PX]
    local_max = np.maximum(np.maximum(interior[:-2], interior[2:]), interior[1:-1])
    local_max = np.maximum(np.maximum(local_max[:, :-2], local_max[:, 2:]), local_max[:, 1:-1])
    peaks = np.flatnonzero(interior[1:-1, 1:-1] == local_max)
    strength = local_max.ravel()[peaks]
    strongest = np.argsort(-strength)[:count]
    rows, columns = np.divmod(peaks[strongest[strength[strongest] > 1e-4 * image.max()]], local_max.shape[1])
    return np.lib.stride_tricks.sliding_window_view(detail, (side, side))[rows, columns]


def _apply_median_filter(image: np.ndarray, stride: int) -> np.ndarray:
    """Return the median of five rows, `stride` apart. A min/max network is much faster than SciPy's filter."""
    padded = np.concatenate([image[2 * stride : 0 : -1], image, image[-2 : -2 - 2 * stride : -1]])
    low, high = np.minimum(padded[:-stride], padded[stride:]), np.maximum(padded[:-stride], padded[stride:])
    # The minimum and maximum of the outer four values cannot be the median.
    first = np.maximum(low[: -3 * stride], low[3 * stride :])
    second = np.minimum(high[: -3 * stride], high[3 * stride :])
    return np.maximum(np.minimum(first, second), np.minimum(np.maximum(first, second), image))


def _canonicalize_patches(patches: np.ndarray) -> np.ndarray:
    """Flip and transpose each patch into a canonical orientation that depends only on its content."""
    offsets = np.arange(-RADIUS_PX, RADIUS_PX + 1, dtype=np.float32)
    weight = np.abs(patches)
    row_moment, column_moment = (weight.sum(axis) @ offsets for axis in (2, 1))
    patches = np.where((row_moment < 0)[:, None, None], patches[:, ::-1], patches)
    patches = np.where((column_moment < 0)[:, None, None], patches[:, :, ::-1], patches)
    return np.where((np.abs(row_moment) < np.abs(column_moment))[:, None, None], patches.transpose(0, 2, 1), patches)


def _is_match(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    hamming_distance = np.bitwise_count(first[..., 0] ^ second[..., 0]).astype(np.uint16)
    for word in range(1, WORD_COUNT):
        hamming_distance += np.bitwise_count(first[..., word] ^ second[..., word])
    return hamming_distance <= (1 - MIN_BIT_AGREEMENT) * BIT_COUNT


def _find_candidate_pairs(descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return chip index pairs (first < second) with matching descriptors that are adjacent in some sort order."""
    is_used = descriptors.any(2)
    chip_indices, flat = np.nonzero(is_used)[0], descriptors[is_used]
    by_byte, positions = np.ascontiguousarray(flat.view(np.uint8).T), np.arange(len(flat), dtype=np.uint64)
    generator, pairs = np.random.default_rng(0), np.empty(0, np.int64)
    for _ in range(SORT_COUNT):
        keys = np.stack([*by_byte[generator.choice(len(by_byte), KEY_BYTES, replace=False)]], 1).view(np.uint32)[:, 0]
        order = np.sort(keys.astype(np.uint64) << 32 | positions).astype(np.uint32)
        pair_batches = [pairs]
        for start in range(0, len(order), BATCH_DESCRIPTORS):
            batch = order[start : start + BATCH_DESCRIPTORS + 1]
            sorted_batch = flat.take(batch, 0)
            matches = np.flatnonzero(_is_match(sorted_batch[:-1], sorted_batch[1:]))
            first, second = np.sort([chip_indices[batch[matches]], chip_indices[batch[matches + 1]]], 0)
            pair_batches.append((first << 32 | second)[first != second])
        pairs = pd.unique(np.concatenate(pair_batches))
    return np.divmod(np.sort(pairs), 1 << 32)
