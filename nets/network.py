"""What training and inference expect of any network."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

from torch import Tensor, nn


@dataclass(frozen=True)
class Heads:
    """The logits of every supervised head. Only `output` has the image's size, and a channel for the side."""

    output: Tensor
    decoder: list[Tensor] = field(default_factory=list)
    """The decoder's earlier heads, in the order computed."""
    skips: list[Tensor] = field(default_factory=list)
    """Heads on the skip connections, deepest first."""


class Network(nn.Module, ABC):
    """Images (batch, inputs, height, width) to logits (batch, outputs, height, width).

    Channel 0 is the papers' one foreground class. Channel 1, if there is one, is positive on the patient's left.
    """

    multiple: int
    """Height and width must be multiples of this."""

    @abstractmethod
    def heads(self, image: Tensor, supervised: bool = True) -> Heads: ...

    def forward(self, image: Tensor) -> Tensor:
        return self.heads(image, supervised=False).output
