"""The attention module (section 3.3): a spatial block of three branches, then a soft block."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

POOLED_AXIS = {1: 2, 2: 1, 3: 3}
"""Branch 1 relates channels to width, so it pools the height; 2 pools the channels, and 3 the width."""


class SpatialBranch(nn.Module):
    """Weights over two axes from the mean and maximum along the third. Pooling it stands for the paper's rotation."""

    def __init__(self, axis: int) -> None:
        super().__init__()
        self.axis = axis
        self.weigh = nn.Sequential(nn.Conv2d(2, 1, 7, padding=3, bias=False), nn.BatchNorm2d(1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        pooled = torch.stack([x.mean(self.axis), x.amax(self.axis)], 1)
        return self.weigh(pooled).squeeze(1).unsqueeze(self.axis)


class AttentionModule(nn.Module):
    def __init__(self, channels: int, branches: Sequence[int]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(SpatialBranch(POOLED_AXIS[branch]) for branch in branches)
        self.soft = nn.Sequential(nn.Conv2d(channels, 1, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        attended = x * sum(branch(x) for branch in self.branches)  # eq. 3
        return attended * self.soft(attended)  # eq. 4
