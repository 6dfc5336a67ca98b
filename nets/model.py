"""A trained network with its card, ready to run."""

import warnings
from collections.abc import Iterator, Sequence
from math import ceil
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor
from torch.nn import functional as F

from pleura.nets.architectures import build
from pleura.nets.card import Card, Preprocessing
from pleura.nets.device import choose_device, has_bfloat16
from pleura.nets.labels import Task
from pleura.nets.layers import fold_norms
from pleura.nets.network import Network, channels_last
from pleura.nets.registry import ModelError, Registry
from pleura.nets.streams import in_streams, stream_count

Indices = NDArray[np.intp]


def best_device(name: str | torch.device | None = None) -> torch.device:
    """The named device, or else a GPU that works, or else the CPU."""
    if name:
        return torch.device(name)
    device, warning = choose_device()
    if warning:
        warnings.warn(warning, stacklevel=2)
    return device


def context_indices(slices: Tensor, count: int, preprocessing: Preprocessing) -> Tensor:
    """(len(slices), context): the slices that the network sees for each. Past the scan's ends, the last one repeats."""
    return (slices[:, None] + slices.new_tensor(preprocessing.context)).clamp(0, count - 1)


def to_channels(values: Tensor, preprocessing: Preprocessing) -> Tensor:
    """(batch, context, height, width) in HU to the network's input: each slice through each window.

    For a 3D network `values` are (batch, 1, slices, height, width).
    """
    low, high = values.new_tensor(preprocessing.windows).T.reshape(2, -1, *[1] * (values.ndim - 1))
    windowed = torch.addcmul(low / (low - high), values[:, None], 1 / (high - low)).clamp_(0, 1)
    return channels_last(windowed.flatten(1, 2))


def resize_pictures(pictures: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(pictures.float(), size, mode="bilinear", antialias=True)


def load_network(card: Card, weights: bytes) -> Network:
    try:
        network = build(card.architecture)
        network.load_state_dict(load(weights))
    except (SafetensorError, RuntimeError, KeyError, TypeError) as error:
        raise ModelError(f"The weights of {card.version} don't fit the network that their card describes.") from error
    return network


class Model:
    def __init__(
        self, card: Card, weights: bytes, device: str | torch.device | None = None, *, float32: bool = False
    ) -> None:
        """An anatomy or guided model runs in bfloat16 on a CPU that has it, unless `float32` is set."""
        self.card, self.device = card, best_device(device)
        self.network = load_network(card, weights).eval().requires_grad_(False)
        fold_norms(self.network)
        self.network.to_channels_last(self.device)
        self.batch = 32 if self.device.type == "cuda" else 16
        may_round = (card.guided or card.structure is Task.ANATOMY) and not float32
        self._in_bfloat16 = may_round and self.device.type == "cpu" and has_bfloat16(self.device)
        if self._in_bfloat16:
            self.network.to_bfloat16()

    @classmethod
    def load(cls, registry: Registry, version: str, device: str | torch.device | None = None) -> Self:
        return cls(registry.card(version), registry.weights(version), device)

    @torch.inference_mode()
    def logits(self, values: Tensor) -> Tensor:
        """The input of `to_channels`, of any size, to logits (batch, outputs, ...) of the same size."""
        sizes = values.shape[2:]
        if values.ndim == 5:  # The last slice repeats, as in training. Air above the scan would pass for pleural gas.
            slices = torch.arange(sizes[0] + -sizes[0] % self.network.multiple, device=values.device)
            values = values.index_select(2, slices.clamp(max=sizes[0] - 1))
        padding = [pad for size in reversed(sizes[-2:]) for pad in (0, -size % self.network.multiple)]
        channels = to_channels(values, self.card.preprocessing)
        channels = channels.bfloat16() if self._in_bfloat16 else channels
        channels = F.pad(channels, padding) if any(padding) else channels
        with torch.autocast("cuda", enabled=self.device.type == "cuda"):
            logits = self.network(channels)[:, :, *map(slice, sizes)].float()
        if not logits.sum().isfinite():  # It would pass for "nothing found".
            raise ModelError(f"{self.card.version} gave values that are not numbers on {self.device}; try the CPU.")
        return logits

    def run_slices(self, hu: Tensor, slices: Indices) -> Iterator[tuple[Indices, Tensor]]:
        """The logits of some slices of a resampled volume, in batches that keep every stream equally busy."""
        streams = stream_count(self.device)
        batches = np.array_split(slices, min(streams * ceil(len(slices) / (streams * self.batch)), len(slices)))
        return in_streams(lambda batch: (batch, self.run_batch(hu, batch)), batches, self.device)

    def run_batch(self, hu: Tensor, slices: Indices) -> Tensor:
        """The logits of some slices, on the calling thread. If memory runs out, later batches are smaller."""
        if len(slices) <= self.batch:
            try:
                return self.logits(hu[context_indices(torch.from_numpy(slices), len(hu), self.card.preprocessing)])
            except torch.OutOfMemoryError:
                if len(slices) == 1:
                    raise
                self.batch = len(slices) // 2
        return torch.cat([self.run_batch(hu, half) for half in np.array_split(slices, 2)])

    def segment_picture(self, picture: Tensor) -> Tensor:
        """The mask of one (height, width) picture, for a model that was trained on pictures."""
        size = [self.card.preprocessing.picture_size or side for side in picture.shape]
        logits = self.logits(resize_pictures(picture[None, None].to(self.device), size))
        return resize_pictures(logits, picture.shape)[0, 0].cpu() > 0
