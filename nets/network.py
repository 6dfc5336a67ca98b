"""What training and inference expect of any network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Heads:
    """The logits of every supervised head. Only `output` has the image's size, and a channel for the side."""

    output: Tensor
    decoder: list[Tensor] = field(default_factory=list)
    """The decoder's earlier heads, in the order computed."""
    skips: list[Tensor] = field(default_factory=list)
    """Heads on the skip connections, deepest first."""


class InFloat32(nn.Module):
    """A part that stays in float32 in a bfloat16 network, and converts its own inputs.

    It suits parts with many small operations, which bfloat16 makes less exact and no faster.
    """


class Network(nn.Module, ABC):
    """Images (batch, inputs, height, width) to logits (batch, outputs, height, width).

    Channel 0 is the papers' one foreground class. Channel 1, if there is one, is positive on the patient's left.
    A 3D network has slices before the height, and `pleura.nets.anatomy` describes its channels.
    """

    multiple: int
    """The image's height, width and number of slices must be multiples of this."""

    @abstractmethod
    def heads(self, image: Tensor, supervised: bool = True) -> Heads: ...

    def forward(self, image: Tensor) -> Tensor:
        return self.heads(image, supervised=False).output

    def to_bfloat16(self) -> None:
        """For inference on a CPU that computes in bfloat16. The images must then be bfloat16 too."""
        kept = {each for part in self.modules() if isinstance(part, InFloat32) for each in part.parameters()}
        for parameter in set(self.parameters()) - kept:
            parameter.data = parameter.data.bfloat16()

    def to_channels_last(self, device: torch.device) -> Self:
        """Move to `device`, in the memory layout in which convolutions are fastest."""
        for parameter in self.to(device).parameters():
            parameter.data = channels_last(parameter.data)
        return self


def channels_last(x: Tensor) -> Tensor:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return x.to(memory_format=layouts[x.ndim]) if x.ndim in layouts else x
