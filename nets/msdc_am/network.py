"""The network (section 3.1). With its parts switched off it is U-Net, and with gates Attention U-Net."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pleura.nets.layers import AttentionGate, ConvBlock, Encoder, double_conv, up_conv
from pleura.nets.msdc_am.attention import AttentionModule
from pleura.nets.msdc_am.msdc import MultiScaleDilatedConv
from pleura.nets.network import Heads, Network
from pleura.nets.resnet import ResNetEncoder


@dataclass(frozen=True)
class MsdcAmConfig:
    """The defaults are the paper's network. Level 0 has the largest maps."""

    inputs: int = 1
    outputs: int = 1
    widths: tuple[int, ...] = (64, 128, 256, 512, 1024)
    stride: int = 1
    msdc: bool = True
    msdc_from_level: int = 0
    dilations: tuple[int, ...] = (6, 12, 18)
    attention: bool = True
    attention_from_level: int = 2
    branches: tuple[int, ...] = (1, 2, 3)
    supervision: bool = True
    head_msdc: bool = True
    """With `supervision`, each head starts with an MSDC of its own. Cards of formats 1 and 2 have it off."""
    resnet: bool = False
    """The encoder starts with ResNet-18's first layers, which can take ImageNet weights. It needs a stride of 2."""
    gates: bool = False


class DecoderLevel(nn.Module):
    def __init__(self, config: MsdcAmConfig, level: int) -> None:
        super().__init__()
        width = config.widths[level]
        self.skip = nn.Sequential()
        if config.msdc and level >= config.msdc_from_level:
            self.skip.append(MultiScaleDilatedConv(width, config.dilations))
        if config.attention and level >= config.attention_from_level:
            self.skip.append(AttentionModule(width, config.branches))
        self.gate = AttentionGate(width, width) if config.gates else None
        self.up = up_conv(config.widths[level + 1], width)
        self.merge = double_conv(2 * width, width)

    def forward(self, skip: Tensor, deeper: Tensor) -> Tensor:
        skip, deeper = self.skip(skip), self.up(deeper)
        return self.merge(torch.cat([self.gate(skip, deeper) if self.gate else skip, deeper], 1))


def before_head(config: MsdcAmConfig, width: int) -> nn.Module:
    """What a decoder level's features pass through on the way to its mask. It leaves them as wide as the top level."""
    narrowing = [ConvBlock(width, config.widths[0], 1)] if width != config.widths[0] else []
    return nn.Sequential(*narrowing, MultiScaleDilatedConv(config.widths[0], config.dilations))


class MsdcAmUNet(Network):
    def __init__(self, config: MsdcAmConfig) -> None:
        super().__init__()
        widths, stride = config.widths, config.stride
        self.multiple = stride * 2 ** (len(widths) - 1)
        self.encoder = (ResNetEncoder if config.resnet else Encoder)(config.inputs, widths, stride)
        self.decoder = nn.ModuleList(DecoderLevel(config, level) for level in reversed(range(len(widths) - 1)))
        supervised_widths = widths[-2:0:-1] if config.supervision else ()
        has_msdc = config.supervision and config.head_msdc
        self.before_heads = nn.ModuleList(
            before_head(config, width) if has_msdc else nn.Identity() for width in (*supervised_widths, widths[0])
        )
        self.level_heads = nn.ModuleList(nn.Conv2d(widths[0] if has_msdc else each, 1, 1) for each in supervised_widths)
        self.head = nn.Sequential(nn.Conv2d(widths[0], config.outputs * stride**2, 1), nn.PixelShuffle(stride))

    def heads(self, image: Tensor, supervised: bool = True) -> Heads:
        *skips, x = self.encoder(image)
        decoded = [x := level(skip, x) for level, skip in zip(self.decoder, reversed(skips), strict=True)]
        output = self.head(self.before_heads[-1](x))
        if not supervised:
            return Heads(output)
        levels = zip(self.level_heads, self.before_heads, decoded, strict=False)
        return Heads(output, [head(before(level)) for head, before, level in levels])
