"""An encoder that starts with the first layers of ResNet-18 (He et al., 2016), so that it can take ImageNet weights.

The layers have the names that timm gives them.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.nn import functional as F

from pleura.nets.layers import ConvBlock, double_conv

RESNET_WIDTHS = (64, 64, 128)
"""The channels of its maps at a half, a quarter and an eighth of the image's size."""


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(self.bn2(self.conv2(F.relu_(self.bn1(self.conv1(x))))) + self.downsample(x))


class ResNet(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(BasicBlock(64, 64), BasicBlock(64, 64))
        self.layer2 = nn.Sequential(BasicBlock(64, 128, stride=2), BasicBlock(128, 128))

    def forward(self, x: Tensor) -> list[Tensor]:
        half = F.relu_(self.bn1(self.conv1(x)))
        quarter = self.layer1(F.max_pool2d(half, 3, 2, 1))
        return [half, quarter, self.layer2(quarter)]

    def load_pretrained(self, weights: Mapping[str, Tensor], channel_shares: Tensor) -> None:
        """Take ResNet-18's weights. Each input channel gets its share of the first filters' response to grey."""
        first = weights["conv1.weight"].sum(1, keepdim=True) * channel_shares[:, None, None]
        self.load_state_dict({name: weights[name] for name in self.state_dict()} | {"conv1.weight": first})


class ResNetEncoder(nn.Module):
    """Gives the same maps as `Encoder` with a stride of 2. Levels below ResNet's three are plain U-Net levels."""

    def __init__(self, inputs: int, widths: Sequence[int], stride: int) -> None:
        super().__init__()
        if stride != 2:
            raise ValueError("a ResNet encoder needs a stride of 2")
        count = len(RESNET_WIDTHS)
        self.resnet = ResNet(inputs)
        self.projections = nn.ModuleList(
            ConvBlock(*pair, 1) for pair in zip(RESNET_WIDTHS, widths[:count], strict=True)
        )
        self.deeper = nn.ModuleList(
            nn.Sequential(nn.MaxPool2d(2), double_conv(*pair)) for pair in pairwise(widths[count - 1 :])
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = [project(features) for project, features in zip(self.projections, self.resnet(x), strict=True)]
        for level in self.deeper:
            levels.append(level(levels[-1]))
        return levels
