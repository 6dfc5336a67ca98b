"""The nested network (sections 3.1 and 3.4). Without DDFD and BIAF it is UNet++, and with gates ANU-Net.

Node (level, column) has maps 2^level times smaller than the top's. Column 0 is the encoder.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from pleura.nets.dbif.biaf import Biaf
from pleura.nets.dbif.ddfd import Ddfd
from pleura.nets.layers import AttentionGate, Encoder, double_conv, resize, up_conv
from pleura.nets.network import Heads, InFloat32, Network
from pleura.nets.resnet import ResNetEncoder


@dataclass(frozen=True)
class DbifConfig:
    """The defaults are the paper's network."""

    inputs: int = 1
    outputs: int = 1
    widths: tuple[int, ...] = (32, 64, 128, 256, 512)
    stride: int = 1
    nested: bool = True
    node_kernel: int = 3
    """Of the convolution that merges a node's inputs."""
    fusion: bool = True
    """DDFD and BIAF."""
    fusion_width: int | None = None
    """Their channels, if not their level's."""
    fusion_level: int = 0
    """They work on maps no larger than this level's."""
    wavelet: str = "haar"
    cosine_attention: bool = True
    """Normalises BIAF's frequency attention within each band. Versions with a card of format 1 have it off."""
    resnet: bool = False
    """The encoder starts with ResNet-18's first layers, which can take ImageNet weights. It needs a stride of 2."""
    supervision: bool = True
    """Heads on the outermost skip connections, beside the ones that UNet++ has."""
    gates: bool = False


def supervision_head(inputs: int, outputs: int = 1) -> nn.Sequential:
    """H of eq. 17, up to the sigmoid."""
    return nn.Sequential(nn.Conv2d(inputs, inputs, 1), nn.ReLU(), nn.Conv2d(inputs, outputs, 3, padding=1))


class Fusion(InFloat32):
    """DDFD and BIAF on one skip connection."""

    def __init__(self, config: DbifConfig, level: int, channels: int) -> None:
        super().__init__()
        widths = config.widths
        self.shrink = 2 ** max(config.fusion_level - level, 0)
        self.from_image = None if level else nn.Sequential(nn.Conv2d(config.inputs, channels, 3, padding=1), nn.ReLU())
        shallow = widths[level - 1] if level else channels
        self.ddfd = Ddfd(widths[level + 1], shallow, widths[level], channels, config.wavelet)
        self.biaf = Biaf(channels, config.cosine_attention)

    def forward(self, deep: Tensor, shallow: Tensor, own: Tensor) -> Tensor:
        if self.shrink > 1:
            size = [side // self.shrink for side in own.shape[-2:]]
            deep, own = resize(deep, size), resize(own, size)
            shallow = resize(shallow, [2 * side for side in size])
        deep, shallow, own = deep.float(), shallow.float(), own.float()
        return self.biaf(*self.ddfd(deep, self.from_image(shallow) if self.from_image else shallow, own))


class NestedNode(nn.Module):
    def __init__(self, config: DbifConfig, level: int, skips: int) -> None:
        super().__init__()
        width = config.widths[level]
        fused = (config.fusion_width or width) if config.fusion else 0
        self.skip_width = fused or width
        self.fusion = Fusion(config, level, fused) if fused else None
        self.gate = AttentionGate(skips * width, width) if config.gates else None
        self.up = up_conv(config.widths[level + 1], width)
        self.merge = double_conv((skips + 1) * width + fused, width, config.node_kernel)

    def forward(self, deep: Tensor, shallow: Tensor, skips: list[Tensor]) -> tuple[Tensor, Tensor]:
        """The node's features, and what its skip head reads: BIAF's output, or without BIAF the same features."""
        fused = [self.fusion(deep, shallow, skips[-1])] if self.fusion else []
        deep = self.up(deep)
        if self.gate:
            skips = [self.gate(torch.cat(skips, 1), deep)]
        features = self.merge(torch.cat([*skips, deep, *(resize(x.to(deep.dtype), deep.shape[-2:]) for x in fused)], 1))
        return features, fused[0] if fused else features


class DbifAUNet(Network):
    def __init__(self, config: DbifConfig) -> None:
        super().__init__()
        widths, stride, depth = config.widths, config.stride, len(config.widths) - 1
        self.multiple = stride * 2**depth
        self.encoder = (ResNetEncoder if config.resnet else Encoder)(config.inputs, widths, stride)
        self.image_shrink = stride * 2 ** (config.fusion_level - 1) if config.fusion and config.fusion_level else 1
        self.outermost = [(depth - column, column) for column in range(1, depth + 1)]
        every = [(level, column) for column in range(1, depth + 1) for level in range(depth + 1 - column)]
        self.places = every if config.nested else self.outermost
        nodes = {
            (level, column): NestedNode(config, level, column if config.nested else 1) for level, column in self.places
        }
        self.nodes = nn.ModuleList(nodes.values())
        self.head = nn.Sequential(supervision_head(widths[0], config.outputs * stride**2), nn.PixelShuffle(stride))
        self.top_heads = nn.ModuleList(supervision_head(widths[0]) for _ in range(depth - 1 if config.nested else 0))
        self.skip_heads = nn.ModuleList()
        for level, column in self.outermost if config.supervision else ():
            scale = 2 ** (max(level, config.fusion_level) if config.fusion else level)
            deconv = nn.ConvTranspose2d(1, 1, scale, scale)  # eq. 19
            nn.init.ones_(deconv.weight)
            self.skip_heads.append(nn.Sequential(supervision_head(nodes[level, column].skip_width), deconv))

    def heads(self, image: Tensor, supervised: bool = True) -> Heads:
        rows = [[features] for features in self.encoder(image)]
        image = resize(image, [side // self.image_shrink for side in image.shape[-2:]])  # Once for all top nodes.
        skips = {}
        for (level, column), node in zip(self.places, self.nodes, strict=True):
            shallow = rows[level - 1][min(column, len(rows[level - 1])) - 1] if level else image
            features, skips[level, column] = node(rows[level + 1][-1], shallow, rows[level])
            rows[level].append(features)
        output = self.head(rows[0][-1])
        if not supervised:
            return Heads(output)
        return Heads(
            output,
            [head(top) for head, top in zip(self.top_heads, rows[0][1:-1], strict=True)],
            [head(skips[place]) for head, place in zip(self.skip_heads, self.outermost, strict=False)],
        )
