"""AConvNet (Chen et al., 2016): C5×16, P2, C5×32, P2, C6×64, P2, C5×128, channel dropout, a convolution to the logits.

Cn×m is an unpadded n×n convolution to m channels with ReLU, and Pn max-pooling. It was made for 88×88; on smaller crops
its fourth kernel shrinks to the feature map: 4×4 at 64.
"""

from torch import nn

from saraug.errors import InputError
from saraug.learning.kernels.convolutions import FirstConv, LastConv
from saraug.learning.kernels.pooling import build_pooled_block
from saraug.learning.networks.base import Dropout, Network

# Applies when the recipe's `dropout` is 0.
PUBLISHED_DROPOUT = 0.5


def build_network(class_count: int, crop_px: int, dropout: float) -> Network:
    """Return AConvNet for `class_count` classes, `crop_px`×`crop_px` inputs and the rate `dropout`."""
    map_px = (((crop_px - 4) // 2 - 4) // 2 - 5) // 2
    if map_px < 1:
        raise InputError(f"aconvnet needs a crop of 40 pixels or more, and `crop_px` is {crop_px}. Raise it.")
    kernel_px = min(5, map_px)
    stages: list[nn.Module] = [
        build_pooled_block(FirstConv(16, 5)),
        build_pooled_block(nn.Conv2d(16, 32, 5)),
        build_pooled_block(nn.Conv2d(32, 64, 6)),
        nn.Sequential(LastConv(64, 128, kernel_px), nn.ReLU(inplace=True)),
    ]
    dropout_layer = Dropout(dropout or PUBLISHED_DROPOUT, channels=True)
    return Network(
        stages, nn.Sequential(dropout_layer, LastConv(128, class_count, map_px - kernel_px + 1), nn.Flatten())
    )
