"""Pooling layers with torch's results. On a CPU, torch's pooling takes a third of a small network's training step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

INTEGER_DTYPES = {torch.bfloat16: torch.int16, torch.float32: torch.int32}
# The offset of a window's maximum is stored in one byte.
MAX_WINDOW_SIZE = 15
# Loading the kernels takes half a second, and they save at most 0.1 ms per forward and backward pass of a chip.
MIN_COMPILED_CHIP_PASSES = 5000


class MaxPool(nn.Module):
    """Max-pools N×C×H×W maps over non-overlapping `size`×`size` windows. `ceil_mode` keeps partial windows.

    `rectify` adds a ReLU, which is cheaper after pooling than before it.
    """

    def __init__(self, size: int = 2, ceil_mode: bool = False, rectify: bool = False) -> None:
        super().__init__()
        self.size, self.ceil_mode, self.rectify = size, ceil_mode, rectify
        self.use_compiled = True

    def forward(self, maps: Tensor) -> Tensor:
        # Without a backward pass, the kernels save less time than they take to load.
        use_compiled = self.use_compiled and maps.requires_grad
        if use_compiled and maps.is_cpu and maps.dtype in INTEGER_DTYPES and self.size <= MAX_WINDOW_SIZE:
            return _CompiledMaxPool.apply(maps, self)
        output = functional.max_pool2d(maps, self.size, ceil_mode=self.ceil_mode)
        return output.relu_() if self.rectify else output


def select_pooling_kernels(network: nn.Module, chip_passes: int) -> None:
    """Use the compiled kernels in `network` if `chip_passes` passes outweigh their load time. Results are identical."""
    for layer in network.modules():
        if isinstance(layer, MaxPool):
            layer.use_compiled = chip_passes >= MIN_COMPILED_CHIP_PASSES


class _CompiledMaxPool(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, layer: MaxPool) -> Tensor:
        from saraug.learning.kernels.compiled_pooling import compile_kernels

        count, channels, *extents = context.shape = maps.shape
        rows, columns = ((extent + layer.ceil_mode * (layer.size - 1)) // layer.size for extent in extents)
        output = torch.empty(count, channels, rows, columns, dtype=maps.dtype, memory_format=torch.channels_last)
        context.argmax = np.empty((count, rows, columns * channels), np.uint8)
        context.drops_edge = rows * layer.size < extents[0] or columns * layer.size < extents[1]
        forward, context.kernel = compile_kernels(layer.size, channels, 8 * maps.element_size(), layer.rectify)
        forward(_view_as_integers(maps), _view_as_integers(output), context.argmax)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        maps_gradient = torch.empty(context.shape, dtype=gradient.dtype, memory_format=torch.channels_last)
        if context.drops_edge:
            maps_gradient.zero_()
        context.kernel(_view_as_integers(gradient), context.argmax, _view_as_integers(maps_gradient))
        return maps_gradient, None


def _view_as_integers(maps: Tensor) -> np.ndarray:
    return maps.detach().permute(0, 2, 3, 1).contiguous().flatten(2).view(INTEGER_DTYPES[maps.dtype]).numpy()


class GlobalMean(nn.Module):
    """Averages N×C×H×W maps to N×C×1×1. Unlike torch's adaptive pooling, it keeps the gradient channels-last."""

    def forward(self, maps: Tensor) -> Tensor:
        return maps.permute(0, 2, 3, 1).mean((1, 2))[..., None, None]


def build_pooled_block(convolution: nn.Module, size: int = 2, ceil_mode: bool = False) -> nn.Sequential:
    """Return `convolution` followed by ReLU and `MaxPool(size, ceil_mode)`."""
    return nn.Sequential(convolution, MaxPool(size, ceil_mode, rectify=True))
