"""The multi-scale dilated convolution module (section 3.2)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from pleura.nets.layers import ConvBlock, global_mean


class MultiScaleDilatedConv(nn.Module):
    def __init__(self, channels: int, dilations: Sequence[int]) -> None:
        super().__init__()
        width = channels // 2
        dilated = (ConvBlock(channels, width, dilation=dilation) for dilation in dilations)
        self.branches = nn.ModuleList([ConvBlock(channels, width, 1), *dilated])
        self.pooled = nn.Sequential(nn.Conv2d(channels, width, 1), nn.ReLU())
        self.fuse = ConvBlock(width * (len(self.branches) + 1), channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        scales = [branch(x) for branch in self.branches]
        context = torch.zeros_like(scales[0]) + self.pooled(global_mean(x))  # eq. 1, in the others' memory format
        return self.fuse(torch.cat([*scales, context], 1))  # eq. 2
