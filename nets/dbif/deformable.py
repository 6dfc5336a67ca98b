"""Deformable convolution (Dai et al., 2017): each tap reads from a learnt offset, as in the sums of eq. 9."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

TAPS = 9


class DeformableConv(nn.Module):
    """3×3 and zero-padded. The offsets start at zero, where it equals `self.conv`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.offsets = nn.Conv2d(channels, 2 * TAPS, 1)
        for parameter in self.offsets.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        batch, channels, height, width = x.shape
        rows, columns, tap = (torch.arange(size, device=x.device) for size in (height, width, TAPS))
        down, across = self.offsets(x).float().unflatten(1, (2, TAPS)).unbind(1)
        down = down + (rows[:, None] + (tap // 3 - 1)[:, None, None])
        across = across + (columns + (tap % 3 - 1)[:, None, None])
        grid = torch.stack([(2 * across + 1) / width - 1, (2 * down + 1) / height - 1], -1)
        taps = F.grid_sample(x.float().contiguous(), grid.flatten(1, 2), align_corners=False)
        weight = self.conv.weight.reshape(channels, channels * TAPS, 1, 1)
        return F.conv2d(taps.reshape(batch, channels * TAPS, height, width), weight, self.conv.bias)
