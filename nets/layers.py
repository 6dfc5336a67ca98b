"""The parts that every U-shaped network here shares. Tensors are (batch, channels, height, width)."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import ParamSpec, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

P = ParamSpec("P")


def constant(make: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Remember the tensors that `make` returns, in a form that both training and inference may read."""
    return cast(Callable[P, Tensor], lru_cache(maxsize=256)(torch.inference_mode(False)(make)))


def fold_norms(network: nn.Module) -> None:
    """Merge each trained batch norm into the convolution that is declared right before it, for inference."""
    for module in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(conv, nn.Conv2d | nn.Conv3d) and isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                module.add_module(conv_name, fuse_conv_bn_eval(conv, norm))
                module.add_module(norm_name, nn.Identity())


class ConvBlock(nn.Module):
    """Convolution, batch norm, ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, *, stride: int = 1, dilation: int = 1, dimensions: int = 2
    ) -> None:
        super().__init__()
        conv, norm = (nn.Conv2d, nn.BatchNorm2d) if dimensions == 2 else (nn.Conv3d, nn.BatchNorm3d)
        padding = (dilation * (kernel - 1) + 1 - stride) // 2
        self.conv = conv(inputs, outputs, kernel, stride, padding, dilation, bias=False)
        self.norm = norm(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu_(self.norm(self.conv(x)))


def double_conv(inputs: int, outputs: int, first_kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(ConvBlock(inputs, outputs, first_kernel, stride=stride), ConvBlock(outputs, outputs))


def up_conv(inputs: int, outputs: int) -> nn.Module:
    return nn.ConvTranspose2d(inputs, outputs, 2, stride=2)


def resize(x: Tensor, size: Sequence[int]) -> Tensor:
    """Shrink by averaging, or enlarge bilinearly. Sizes are whole multiples of each other."""
    if x.shape[-1] > size[-1]:
        return F.avg_pool2d(x, x.shape[-1] // size[-1])
    return x if x.shape[-1] == size[-1] else F.interpolate(x, size, mode="bilinear")


def global_mean(x: Tensor) -> Tensor:
    return x.mean((2, 3), keepdim=True)


def excitation(channels: int) -> nn.Sequential:
    """σ(W₂ · ReLU(W₁ · v)): a weight for each channel of a pooled map."""
    hidden = max(channels // 4, 4)
    return nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.ReLU(), nn.Conv2d(hidden, channels, 1), nn.Sigmoid())


class Encoder(nn.Module):
    """U-Net's contracting path. With a `stride` of 2, nothing runs at the image's full resolution."""

    def __init__(self, inputs: int, widths: Sequence[int], stride: int) -> None:
        super().__init__()
        stem = double_conv(inputs, widths[0], first_kernel=stride + 2, stride=stride)
        deeper = (nn.Sequential(nn.MaxPool2d(2), double_conv(*pair)) for pair in pairwise(widths))
        self.levels = nn.ModuleList([stem, *deeper])

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := level(x) for level in self.levels]


class AttentionGate(nn.Module):
    """The gate of Attention U-Net (Oktay et al., 2018) and ANU-Net (Li et al., 2020), both baselines."""

    def __init__(self, skip_channels: int, gate_channels: int) -> None:
        super().__init__()
        hidden = gate_channels // 2
        self.weigh = nn.Sequential(
            ConvBlock(skip_channels + gate_channels, hidden, 1), nn.Conv2d(hidden, 1, 1), nn.Sigmoid()
        )

    def forward(self, skip: Tensor, gate: Tensor) -> Tensor:
        return skip * self.weigh(torch.cat([skip, gate], 1))
