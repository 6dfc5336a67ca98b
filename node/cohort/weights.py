"""Chooses the versions of the weights, and with them the method of analysis, without importing torch."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pleura.nets.card import Card
from pleura.nets.labels import Task
from pleura.nets.registry import ModelError, Registry
from pleura.node.cohort.ct import CtMethod
from pleura.node.cohort.pictures import PictureMethod
from pleura.node.cohort.pipeline import Method

if TYPE_CHECKING:
    import torch

    from pleura.nets.pictures import PictureSegmenter
    from pleura.nets.segmenter import Segmenter


@dataclass(frozen=True)
class Weights:
    cards: list[Card]
    device: str | None = None

    @classmethod
    def named(
        cls, anatomy: str | None = None, lung: str | None = None, effusion: str | None = None, device: str | None = None
    ) -> Self:
        """Take the named versions, or else the current ones. Raises ModelError if they don't go together."""
        registry = Registry()
        if lung and (card := registry.card(lung)).preprocessing.spacing_mm is None:
            if anatomy or effusion:
                raise ModelError(f"{lung} was trained on 2D pictures, so it runs alone; name no other version.")
            return cls([card], device)
        return cls(registry.select({Task.ANATOMY: anatomy, Task.LUNG: lung, Task.EFFUSION: effusion}), device)

    @property
    def are_for_pictures(self) -> bool:
        return len(self.cards) == 1

    def method(self, *, all_series: bool, allow_children: bool) -> Method[Any]:
        if self.are_for_pictures:
            return PictureMethod(self.picture_segmenter)
        return CtMethod(self.segmenter, all_series=all_series, allow_children=allow_children, keep_going=True)

    def segmenter(self) -> Segmenter:
        from pleura.nets.model import Model
        from pleura.nets.segmenter import Segmenter

        device = self._working_device()
        return Segmenter([Model.load(Registry(), card.version, device) for card in self.cards])

    def picture_segmenter(self) -> PictureSegmenter:
        from pleura.nets.pictures import PictureSegmenter

        return PictureSegmenter.load(self.cards[0].version, device=self._working_device())

    def _working_device(self) -> str | torch.device:
        from pleura.nets.device import choose_device

        if self.device:
            return self.device
        device, warning = choose_device()
        if warning:
            logging.getLogger(__name__).warning("%s", warning)
        return device
