"""Optimizes a trained network for inference."""

import copy
from functools import reduce
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from saraug.learning.kernels.convolutions import FirstConv
from saraug.learning.kernels.pooling import MaxPool
from saraug.learning.networks.base import Network


def fuse_network(network: nn.Module) -> nn.Module:
    """Return a faster equivalent of `network`, which is in evaluation mode. It is valid until the weights change.

    Batch norms are fused into their convolutions, and the other weights are shared. A user's module is returned as is.
    """
    if type(network) is not Network:
        return network
    fused = copy.deepcopy(network, {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())})
    for block in [module for module in fused.modules() if isinstance(module, nn.Sequential)]:
        for index, layer in enumerate(list(block)):
            if isinstance(layer, MaxPool) and not layer.ceil_mode:
                block[index] = _StridedMaxPool(layer)
            elif isinstance(layer, nn.BatchNorm2d) and index:
                # A batch norm commutes with max pooling only if none of its gains is negative.
                crosses_pool = isinstance(block[index - 1], _StridedMaxPool) and bool((layer.weight >= 0).all())
                conv_index = index - 1 - crosses_pool
                convolution: Any = block[conv_index]
                # Not `Conv3x3`, whose kernel for 2×2 maps has no bias.
                if type(convolution) in (nn.Conv2d, FirstConv):
                    block[conv_index], block[index] = fuse_conv_bn_eval(convolution, layer), nn.Identity()
    return fused


class _StridedMaxPool(nn.Module):
    """Maxima of strided slices. On a CPU this is several times faster than `max_pool2d`, which computes indices too."""

    def __init__(self, pool: MaxPool) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, maps: Tensor) -> Tensor:
        if maps.requires_grad:
            return self.pool(maps)
        size = self.pool.size
        row_count, column_count = (extent // size * size for extent in maps.shape[2:])
        maps = reduce(torch.maximum, (maps[:, :, start:row_count:size] for start in range(size)))
        maps = reduce(torch.maximum, (maps[:, :, :, start:column_count:size] for start in range(size)))
        return maps.relu_() if self.pool.rectify else maps
