"""ResNet18 (He et al., 2016): a 7×7 stem, then eight blocks y = ReLU(F(x) + x), with F two 3×3 convolutions.

It has one input channel, and the dropout that Inkawhich et al. add.
"""

from torch import Tensor, nn

from saraug.learning.kernels.convolutions import Conv3x3, FirstConv
from saraug.learning.kernels.pooling import GlobalMean
from saraug.learning.networks.base import Dropout, Network


class BasicBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        stride = out_channels // in_channels
        self.body = nn.Sequential(
            Conv3x3(in_channels, out_channels, stride),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(inplace=True),
            Conv3x3(out_channels, out_channels),
            nn.BatchNorm2d(out_channels),
        )
        self.shortcut = nn.Sequential()
        if stride > 1:
            self.shortcut.extend(
                [nn.Conv2d(in_channels, out_channels, 1, stride, bias=False), nn.BatchNorm2d(out_channels)]
            )

    def forward(self, maps: Tensor) -> Tensor:
        return self.body(maps).add_(self.shortcut(maps)).relu_()


def build_network(class_count: int, crop_px: int, dropout: float) -> Network:
    """Return ResNet18 for `class_count` classes and the rate `dropout`. It takes any `crop_px`."""
    stem = (
        FirstConv(64, 7, 2, 3, bias=False),
        nn.BatchNorm2d(64),
        nn.MaxPool2d(3, 2, 1),
        nn.ReLU(inplace=True),
    )
    stages: list[nn.Module] = [nn.Sequential(*stem, BasicBlock(64, 64), BasicBlock(64, 64))]
    for width in (128, 256, 512):
        stages.append(
            nn.Sequential(Dropout(dropout, channels=True), BasicBlock(width // 2, width), BasicBlock(width, width))
        )
    head = nn.Sequential(GlobalMean(), nn.Flatten(), Dropout(dropout), nn.Linear(512, class_count))
    network = Network(stages, head)
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d):
            nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return network
