"""SMPL (Lewis et al., 2019): 3×3 convolutions to 16, 32, 64 and 128 channels, each pooled, then dense layers of 1000,
500 and 250 units before the logits.
"""

from itertools import pairwise

from torch import nn

from saraug.learning.kernels.convolutions import FirstConv
from saraug.learning.kernels.pooling import build_pooled_block
from saraug.learning.networks.base import Dropout, Network


def build_network(class_count: int, crop_px: int, dropout: float) -> Network:
    """Return SMPL for `class_count` classes, `crop_px`×`crop_px` inputs and the rate `dropout`."""
    stages: list[nn.Module] = [build_pooled_block(FirstConv(16, 3, padding=1))]
    stages += [build_pooled_block(nn.Conv2d(width // 2, width, 3, padding=1)) for width in (32, 64, 128)]
    head: list[nn.Module] = [nn.Flatten()]
    for in_features, out_features in pairwise((128 * (crop_px // 16) ** 2, 1000, 500, 250, class_count)):
        head += [Dropout(dropout), nn.Linear(in_features, out_features), nn.ReLU(inplace=True)]
    return Network(stages, nn.Sequential(*head[:-1]))
