"""Convolutions with torch's results, for the shapes at which its CPU kernels are slow."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

BLOCK_PX = 4


class FirstConv(nn.Conv2d):
    """A convolution from one channel to `out_channels`, with a faster input gradient when its weights are frozen.

    Every attack step needs that gradient, and torch's kernel for it fills only one SIMD lane in 16.
    """

    def __init__(self, out_channels: int, size: int, stride: int = 1, padding: int = 0, bias: bool = True) -> None:
        super().__init__(1, out_channels, size, stride, padding, bias=bias)

    def forward(self, images: Tensor) -> Tensor:
        if images.requires_grad and not self.weight.requires_grad and not images.is_cuda:
            return _BlockwiseInputGradient.apply(images, self)
        return super().forward(images)


class _BlockwiseInputGradient(torch.autograd.Function):
    """Computes the input gradient of each 4×4 block of pixels as the 16 channels of an ordinary convolution."""

    @staticmethod
    def forward(context: Any, images: Tensor, layer: FirstConv) -> Tensor:
        context.layer, context.size = layer, images.shape[2:]
        return nn.Conv2d.forward(layer, images)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        layer, (rows, columns) = context.layer, context.size
        kernel, stride, padding = layer.kernel_size[0], layer.stride[0], layer.padding[0]
        reach_before, reach_after, step = (
            (kernel - 1 - padding) // stride,
            (BLOCK_PX - 1 + padding) // stride,
            BLOCK_PX // stride,
        )
        # The tap that connects each pixel of a block to each output in range. The index `kernel` is a zero pad.
        taps = torch.arange(BLOCK_PX)[:, None] + padding - stride * torch.arange(-reach_before, reach_after + 1)
        taps = taps.where((taps >= 0) & (taps < kernel), kernel)
        weight = functional.pad(layer.weight[:, 0], (0, 1, 0, 1))[:, taps[:, None, :, None], taps[None, :, None, :]]
        weight = weight.flatten(1, 2).transpose(0, 1).to(gradient.dtype, memory_format=torch.channels_last)
        below, right = (
            (size - 1) // BLOCK_PX * step + reach_after + 1 - gradient_size
            for size, gradient_size in zip((rows, columns), gradient.shape[2:], strict=True)
        )
        if max(below, right) > reach_before:
            gradient = functional.pad(gradient, (0, max(0, right - reach_before), 0, max(0, below - reach_before)))
        blocks = functional.conv2d(gradient, weight, stride=step, padding=reach_before)
        return functional.pixel_shuffle(blocks, BLOCK_PX)[..., :rows, :columns].float(), None


class LastConv(nn.Conv2d):
    """An unpadded `size`×`size` convolution, computed as a linear layer when the kernel covers the whole map."""

    def __init__(self, in_channels: int, out_channels: int, size: int) -> None:
        super().__init__(in_channels, out_channels, size)

    def forward(self, maps: Tensor) -> Tensor:
        if maps.shape[2:] != self.kernel_size:
            return super().forward(maps)
        flat, matrix = (tensor.permute(0, 2, 3, 1).flatten(1) for tensor in (maps, self.weight))
        return functional.linear(flat, matrix, self.bias)[..., None, None]


class Conv3x3(nn.Conv2d):
    """A padded 3×3 convolution without bias. A 2×2 output is one matrix product, which can skip taps on the padding."""

    def __init__(self, in_channels: int, out_channels: int, stride: int = 1) -> None:
        super().__init__(in_channels, out_channels, 3, stride, 1, bias=False)

    def forward(self, maps: Tensor) -> Tensor:
        stride = self.stride[0]
        if maps.shape[2:] != (2 * stride,) * 2 or not maps.is_cpu:
            return super().forward(maps)
        if stride == 1:
            return _ConvOn2x2Map.apply(maps.bfloat16() if torch.is_autocast_enabled("cpu") else maps, self.weight)
        padded = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 1, 0, 1, 0))
        windows = torch.stack([padded[:, i : i + 3, j : j + 3] for i in (0, stride) for j in (0, stride)], 1)
        outputs = functional.linear(windows.flatten(2), self.weight.permute(0, 2, 3, 1).flatten(1))
        return outputs.unflatten(1, (2, 2)).permute(0, 3, 1, 2)


class _ConvOn2x2Map(torch.autograd.Function):
    """Output pixel (i, j) is the whole map times the kernel's block [1−i : 3−i, 1−j : 3−j]."""

    BLOCKS = tuple((slice(None), slice(1 - i, 3 - i), slice(1 - j, 3 - j)) for i in (0, 1) for j in (0, 1))

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor) -> Tensor:
        flat, kernel = maps.permute(0, 2, 3, 1).flatten(1), weight.to(maps.dtype).permute(0, 2, 3, 1)
        matrix = torch.stack([kernel[block] for block in _ConvOn2x2Map.BLOCKS]).view(-1, 4 * weight.shape[1])
        context.save_for_backward(flat, matrix)
        return functional.linear(flat, matrix).view(len(maps), 2, 2, -1).permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:  # type: ignore[override]
        flat, matrix = context.saved_tensors
        count, out_channels = gradient.shape[:2]
        gradient = gradient.permute(0, 2, 3, 1).flatten(1)
        maps_gradient = (gradient @ matrix).view(count, 2, 2, -1).permute(0, 3, 1, 2)
        if not context.needs_input_grad[1]:
            return maps_gradient, None
        matrix_gradient = (gradient.T @ flat).view(4, out_channels, 2, 2, -1)
        kernel_gradient = matrix_gradient.new_zeros(out_channels, 3, 3, matrix_gradient.shape[-1])
        for block, block_gradient in zip(_ConvOn2x2Map.BLOCKS, matrix_gradient, strict=True):
            kernel_gradient[block] += block_gradient
        return maps_gradient, kernel_gradient.permute(0, 3, 1, 2).float()
