"""Heiligers and Huizing (2018): C5×18, C5×18, P6, C5×36, P4, a convolution over the map to 120, a dense layer.

Cn×m is an unpadded n×n convolution to m channels with ReLU, and Pn max-pooling. It was made for 128×128; its first pool
shrinks with the crop: 3 at 64.
"""

import math

from torch import nn

from saraug.errors import InputError
from saraug.learning.kernels.convolutions import FirstConv, LastConv
from saraug.learning.kernels.pooling import build_pooled_block
from saraug.learning.networks.base import Dropout, Network


def build_network(class_count: int, crop_px: int, dropout: float) -> Network:
    """Return the network for `class_count` classes, `crop_px`×`crop_px` inputs and the rate `dropout`."""
    first_pool_px = max(1, round(6 * crop_px / 128))
    map_px = math.ceil((math.ceil((crop_px - 8) / first_pool_px) - 4) / 4)
    if map_px < 1:
        raise InputError(f"heiligers needs a larger crop, and `crop_px` is {crop_px}. Raise it.")
    stages: list[nn.Module] = [
        nn.Sequential(FirstConv(18, 5), nn.ReLU(inplace=True)),
        build_pooled_block(nn.Conv2d(18, 18, 5), first_pool_px, ceil_mode=True),
        build_pooled_block(nn.Conv2d(18, 36, 5), 4, ceil_mode=True),
        nn.Sequential(LastConv(36, 120, map_px), nn.ReLU(inplace=True)),
    ]
    return Network(stages, nn.Sequential(nn.Flatten(), Dropout(dropout), nn.Linear(120, class_count)))
