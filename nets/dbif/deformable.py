"""Deformable convolution (Dai et al., 2017): each tap reads from a learnt offset, as in the sums of eq. 9."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pleura.nets.layers import constant

TAPS = 9


@constant
def _regular_taps(height: int, width: int, device: torch.device) -> Tensor:
    """(2, TAPS, height, width): the row and the column that each tap of each pixel reads without an offset."""
    rows, columns, tap = (torch.arange(size, device=device).float() for size in (height, width, TAPS))
    down, across = rows[:, None] + (tap // 3 - 1)[:, None, None], columns + (tap % 3 - 1)[:, None, None]
    return torch.stack(torch.broadcast_tensors(down, across))


def _product(conv: nn.Conv2d, columns: Tensor) -> Tensor:
    """`conv` on inputs that are gathered as (batch, values, pixels). On small maps a matrix product is the fastest."""
    assert conv.bias is not None
    return conv.weight.flatten(1) @ columns + conv.bias[:, None]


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
        x = x.contiguous()
        offsets = _product(self.offsets, x.flatten(2))
        down, across = (_regular_taps(height, width, x.device) + offsets.view(batch, 2, TAPS, height, width)).unbind(1)
        grid = torch.stack([(across + 0.5) * (2 / width) - 1, (down + 0.5) * (2 / height) - 1], -1)
        taps = F.grid_sample(x.float(), grid.flatten(1, 2), align_corners=False).view(batch, channels * TAPS, -1)
        return _product(self.conv, taps).view(batch, -1, height, width)
