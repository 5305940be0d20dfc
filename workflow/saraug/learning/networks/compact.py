"""This project's small networks: convolutions with batch norm, then global average pooling.

`compact` has four convolutions, of 32 to 256 channels. The first is 6×6 with a stride of 2, and the others are 3×3.
`compact_deep` follows each with a second one, for a larger receptive field.
`compact_ground` is `compact_deep` for vehicles on open terrain: it normalizes the intensity of the background clutter,
and has a logit per class and aspect.
"""

import torch
from torch import Tensor, nn

from saraug.learning.kernels.convolutions import FirstConv
from saraug.learning.kernels.pooling import GlobalMean, MaxPool
from saraug.learning.networks.base import Dropout, Network

# The derivative of a root is infinite at 0, which would break the gradient of an attack.
MIN_INTENSITY = 1e-4
# The median after normalization, which puts saturation 19 dB above it; the floor of the median before; and the stride
# of the pixels that it is estimated from.
TARGET_MEDIAN, MIN_MEDIAN, MEDIAN_STRIDE_PX = 0.33, 0.05, 3
ASPECT_COUNT = 8


class GammaCorrection(nn.Module):
    """Raises intensities to the power `gamma`, which is saved with the weights as the buffer `power`."""

    power: Tensor

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self.register_buffer("power", torch.tensor(float(gamma)))

    def forward(self, inputs: Tensor) -> Tensor:
        return (((inputs + 1) / 2).clamp(min=MIN_INTENSITY).log() * self.power).exp() * 2 - 1


class MedianNormalization(nn.Module):
    """Scales each image to TARGET_MEDIAN, which undoes the scaling of an image to its own peak."""

    def forward(self, inputs: Tensor) -> Tensor:
        images = (inputs + 1) / 2
        samples = images[:, :, ::MEDIAN_STRIDE_PX, ::MEDIAN_STRIDE_PX].flatten(1)
        # ONNX has no median operator.
        median = samples.topk(int(samples.shape[1]) // 2, sorted=False).values.amin(1).view(-1, 1, 1, 1)
        return (images * (TARGET_MEDIAN / median.clamp(min=MIN_MEDIAN))).clamp(max=1) * 2 - 1


class AspectMarginalization(nn.Module):
    """Marginalizes over aspect: a class's probability is the sum over its ASPECT_COUNT logits."""

    def forward(self, logits: Tensor) -> Tensor:
        return logits.float().unflatten(1, (-1, ASPECT_COUNT)).logsumexp(2)


def _build_block(convolution: nn.Conv2d, pool: bool = False) -> list[nn.Module]:
    # Pooling before the batch norm leaves it a quarter of the values.
    return [convolution, *[MaxPool()] * pool, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


def _build_stem() -> list[nn.Module]:
    return _build_block(FirstConv(32, 6, 2, 2, bias=False), pool=True)


def _build_conv_block(in_channels: int, out_channels: int, size: int = 3, pool: bool = False) -> list[nn.Module]:
    return _build_block(nn.Conv2d(in_channels, out_channels, size, padding=size // 2, bias=False), pool)


def _build_deep_stages(*input_layers: nn.Module) -> list[list[nn.Module]]:
    stages = [[*input_layers, *_build_stem(), *_build_conv_block(32, 32)]]
    for width in (64, 128):
        stages.append(_build_conv_block(width // 2, width, pool=True) + _build_conv_block(width, width))
    return [*stages, _build_conv_block(128, 128) + _build_conv_block(128, 256, size=1)]


def _build_network(stages: list[list[nn.Module]], logit_count: int, dropout: float, *last: nn.Module) -> Network:
    head = nn.Sequential(GlobalMean(), nn.Flatten(), Dropout(dropout), nn.Linear(256, logit_count), *last)
    return Network([nn.Sequential(*layers) for layers in stages], head)


def build_network(class_count: int, crop_px: int, dropout: float) -> Network:
    """Return `compact` for `class_count` classes and the rate `dropout`. It takes any `crop_px`."""
    stages = [_build_stem(), *(_build_conv_block(width // 2, width, pool=width < 256) for width in (64, 128, 256))]
    return _build_network(stages, class_count, dropout)


def build_deep(class_count: int, crop_px: int, dropout: float, gamma: float = 1) -> Network:
    """Return `compact_deep`, as `build_network` does. Its input is first raised to the power `gamma`."""
    return _build_network(_build_deep_stages(GammaCorrection(gamma)), class_count, dropout)


def build_ground(class_count: int, crop_px: int, dropout: float, gamma: float = 1) -> Network:
    """Return `compact_ground`, as `build_deep` does, with median normalization and a logit per class and aspect."""
    stages = _build_deep_stages(GammaCorrection(gamma), MedianNormalization())
    return _build_network(stages, class_count * ASPECT_COUNT, dropout, AspectMarginalization())
