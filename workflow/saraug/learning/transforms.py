"""The preprocessing of inference, from a chip's pixels to the network's crop, in operators that ONNX has.

`render`, `balance` and `crop` reproduce the chip-set steps that made the training data, within float32 rounding.
Shapes pass through `int`, which makes them constants of a traced graph.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from saraug.chips.framing import add_shift_margin
from saraug.chips.intensity import DECIBEL_RANGE, get_background_columns
from saraug.chips.sizing import crop_centre, resize_image
from saraug.learning.metadata import PixelStep, Preprocessing
from saraug.settings.steps import Render


class PixelPlan(NamedTuple):
    """The state of a batch of pixels, and the preprocessing that it still needs."""

    scale: str
    steps: Sequence[PixelStep] = ()
    # The shape to crop or pad to before the steps, if any.
    step_shape: tuple[int, int] | None = None
    # Each chip's object size, if it is known. An object larger than the window is shrunk to fit.
    object_px: np.ndarray | None = None


def preprocess_pixels(pixels: Tensor, plan: PixelPlan, preprocessing: Preprocessing) -> Tensor:
    """Map real N×1×H×W `pixels` to N×1×crop×crop intensities in 0..1."""
    images, scale = _crop_or_pad(pixels, *plan.step_shape) if plan.step_shape else pixels, plan.scale
    for step in plan.steps:
        if step.name == "crop":
            images = _crop_or_pad(images, step.settings["size_px"], step.settings["size_px"])
        elif step.name == "balance":
            images, scale = _balance_background(_to_magnitude(images, scale), step.settings["level"]), "display"
        else:
            target_scale = step.settings["mode"].replace("linear", "display")
            images, scale = _render(images, scale, target_scale, step.settings["clip_percentile"]), target_scale
    images = _render(images, scale, preprocessing.scale, Render().clip_percentile)
    # Removes the padding that was added for the steps.
    images = crop_centre(images, *map(min, _get_shape(images), _get_shape(pixels), strict=True))
    if preprocessing.window_px:
        images = _resize_window(images, preprocessing.crop_px, preprocessing.window_px, plan.object_px)
    if preprocessing.rise_px:
        row_count = _get_shape(images)[0]
        rows = np.abs(np.arange(row_count) - preprocessing.rise_px).clip(0, row_count - 1)
        images = images[:, :, torch.from_numpy(rows).to(images.device)]
    return _crop_or_pad(images, preprocessing.crop_px, preprocessing.crop_px).contiguous()


def _get_shape(images: Tensor) -> tuple[int, int]:
    return int(images.shape[2]), int(images.shape[3])


def _crop_or_pad(images: Tensor, row_count: int, column_count: int) -> Tensor:
    height, width = _get_shape(images)
    margin = max(0, row_count - height, column_count - width)
    return crop_centre(functional.pad(images, (margin,) * 4) if margin else images, row_count, column_count)


def _resize_window(images: Tensor, crop_px: int, window_px: int, object_px: np.ndarray | None) -> Tensor:
    """Scale each chip so that its central window becomes the crop, and keep a margin around it."""

    def resize_batch(batch: Tensor, batch_window_px: float) -> Tensor:
        size_px = add_shift_margin(crop_px, batch_window_px)
        matrix = _build_resize_matrix(size_px, add_shift_margin(crop_px))
        weights = torch.tensor(matrix, device=batch.device)
        return weights @ _crop_or_pad(batch, size_px, size_px) @ weights.T

    if object_px is None or not (object_px > window_px).any():
        return resize_batch(images, window_px)
    return torch.cat(list(map(resize_batch, images.split(1), np.fmax(object_px, window_px), strict=True)))


@lru_cache(64)
def _build_resize_matrix(input_px: int, output_px: int) -> np.ndarray:
    """Resizing is linear and separable, so the resized identity matrix applies it along one axis."""
    return resize_image(np.eye(input_px, dtype=np.float32), (output_px, input_px))


def _to_magnitude(images: Tensor, scale: str) -> Tensor:
    if scale == "decibel":
        return 10 ** ((images - 1) * (DECIBEL_RANGE / 20))
    return images**2 if scale == "qpm" else images.abs()


def _render(images: Tensor, scale: str, target_scale: str, clip_percentile: float) -> Tensor:
    if scale == target_scale:
        return images
    magnitude = _to_magnitude(images, scale)
    if scale == "linear":
        white_points = _compute_white_points(magnitude, clip_percentile)
        magnitude = (magnitude / white_points.clamp(min=torch.finfo(torch.float32).tiny)).clamp(max=1)
    if target_scale == "decibel":
        return 1 + magnitude.clamp(min=10 ** (-DECIBEL_RANGE / 20)).log10() * (20 / DECIBEL_RANGE)
    return magnitude.sqrt() if target_scale == "qpm" else magnitude


def _compute_white_points(magnitude: Tensor, percentile: float) -> Tensor:
    """Return each chip's `percentile`, excluding its zero padding, as N×1×1×1."""
    height, width = _get_shape(magnitude)
    candidate_count = min(height * width, int((height * width - 1) * (1 - percentile / 100)) + 2)
    brightest = magnitude.flatten(1).topk(candidate_count).values
    row_count, column_count = (_count_unpadded((magnitude[:, 0].amax(axis) > 0).float()) for axis in (2, 1))
    rank = (row_count * column_count - 1).clamp(min=0) * (1 - percentile / 100)
    high, low = (brightest.gather(1, (rank.long() + offset).clamp(max=candidate_count - 1)) for offset in (0, 1))
    return (high + (low - high) * (rank - rank.floor()))[..., None, None]


def _count_unpadded(is_nonzero: Tensor) -> Tensor:
    """Count each row's entries from its first nonzero one to its last."""
    return ((is_nonzero.cumsum(1) > 0) & (is_nonzero.flip(1).cumsum(1).flip(1) > 0)).sum(1, keepdim=True)


def _balance_background(magnitude: Tensor, level: float) -> Tensor:
    border = magnitude * torch.from_numpy(get_background_columns(_get_shape(magnitude))).to(magnitude)
    row_count, column_count = ((border.amax(axis, True) > 0).float().sum((2, 3), True) for axis in (3, 2))
    border_mean = border.sum((2, 3), keepdim=True) / (row_count * column_count).clamp(min=1)
    background = torch.where(row_count > 0, border_mean, magnitude.mean((2, 3), keepdim=True))
    return (magnitude * (level / background.clamp(min=1e-20))).clamp(max=1)
