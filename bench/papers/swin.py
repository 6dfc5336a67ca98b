"""Swin-UNet (Cao et al., 2021), a baseline of the effusion paper, from MONAI's Swin blocks."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from pleura.nets import architectures
from pleura.nets.network import Heads, Network

PATCH = 4


@dataclass(frozen=True)
class SwinConfig:
    """The defaults are the published network, without its pretraining."""

    inputs: int = 1
    outputs: int = 1
    widths: tuple[int, ...] = (96, 192, 384, 768)
    head_width: int = 32
    window: int = 7


def register() -> None:
    """Lets recipes name it, in this process."""
    architectures.FAMILIES["swin"] = SwinConfig, SwinUNet
    architectures.NETWORKS["swin-unet"] = "swin", {}
    architectures.SIZES["paper"]["swin"] = {}
    architectures.SIZES["compact"]["swin"] = {"widths": (24, 48, 96), "head_width": 24, "window": 4}


class ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.movedim(1, -1)).movedim(-1, 1)


def stage(config: SwinConfig, width: int) -> nn.Module:
    """A block with plain windows, then one with shifted windows."""
    from monai.networks.nets.swin_unetr import BasicLayer

    return BasicLayer(width, 2, width // config.head_width, (config.window,) * 2, [0.0, 0.0], qkv_bias=True)


def merging(inputs: int, outputs: int, patch: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, patch, patch), ChannelNorm(outputs))


def expanding(inputs: int, outputs: int, patch: int) -> nn.Module:
    return nn.Sequential(nn.ConvTranspose2d(inputs, outputs, patch, patch, bias=False), ChannelNorm(outputs))


class SwinUNet(Network):
    def __init__(self, config: SwinConfig) -> None:
        super().__init__()
        widths = config.widths
        self.multiple = PATCH * 2 ** (len(widths) - 1)
        merges = [merging(config.inputs, widths[0], PATCH), *(merging(*pair, 2) for pair in pairwise(widths))]
        self.encoder = nn.ModuleList(
            nn.Sequential(merge, stage(config, width)) for merge, width in zip(merges, widths, strict=True)
        )
        self.ups = nn.ModuleList(expanding(*pair, 2) for pair in pairwise(widths[::-1]))
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(2 * width, width, 1), stage(config, width)) for width in widths[-2::-1]
        )
        self.head = nn.Sequential(expanding(widths[0], widths[0], PATCH), nn.Conv2d(widths[0], config.outputs, 1))

    def heads(self, image: Tensor, supervised: bool = True) -> Heads:
        x = image
        *skips, x = [x := level(x) for level in self.encoder]
        for up, level, skip in zip(self.ups, self.decoder, reversed(skips), strict=True):
            x = level(torch.cat([skip, up(x)], 1))
        return Heads(self.head(x))
