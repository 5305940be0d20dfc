"""Replaces the CPU-optimized layers with native torch layers."""

import copy

from torch import nn

from saraug.learning.kernels.convolutions import Conv3x3, FirstConv, LastConv
from saraug.learning.kernels.pooling import GlobalMean, MaxPool


def convert_to_native_layers(network: nn.Module) -> nn.Module:
    """Return a copy of `network` that computes the same with native torch layers, for export and benchmarks."""
    network = copy.deepcopy(network)
    for module in list(network.modules()):
        for name, child in module.named_children():
            if isinstance(child, Conv3x3 | FirstConv | LastConv):
                child.__class__ = nn.Conv2d  # type: ignore[assignment]
            elif isinstance(child, MaxPool):
                pool = nn.MaxPool2d(child.size, ceil_mode=child.ceil_mode)
                setattr(module, name, nn.Sequential(nn.ReLU(inplace=True), pool) if child.rectify else pool)
            elif isinstance(child, GlobalMean):
                setattr(module, name, nn.AdaptiveAvgPool2d(1))
    return network
