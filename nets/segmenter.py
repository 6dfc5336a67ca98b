"""Volume to label map: the one inference path, for the node and for evaluation."""

from functools import cache
from math import prod
from typing import Self

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from pleura.nets.labels import LabelMap, Structure
from pleura.nets.model import Model
from pleura.nets.registry import ModelError, Registry
from pleura.nets.sweep import Progress, Slices, keep_large_parts, sweep
from pleura.nets.upright import Upright
from pleura.nets.volume import Volume

SMALLEST_PART_ML = {Structure.LUNG: 5.0, Structure.EFFUSION: 3.0}
LUNG_SEARCH_STEP_MM = 15
FLUID_SEARCH_STEP_MM = 6
FLUID_SEARCH_MARGIN_MM = 24
LUNG_SHARE_OF_TIME = 0.5


class Segmenter:
    def __init__(self, lung: Model, effusion: Model) -> None:
        for model, structure in ((lung, Structure.LUNG), (effusion, Structure.EFFUSION)):
            if model.card.structure != structure or model.card.preprocessing.spacing_mm is None:
                raise ModelError(f"{model.card.version} is not a model of the {structure} in CT.")
        self.lung, self.effusion, self.device = lung, effusion, lung.device
        self.versions = {"lung": lung.card.version, "effusion": effusion.card.version}

    @classmethod
    def load(
        cls,
        registry: Registry | None = None,
        *,
        lung: str | None = None,
        effusion: str | None = None,
        device: str | torch.device | None = None,
    ) -> Self:
        """The named versions or else the current ones, on CUDA if there is one."""
        registry = registry or Registry()
        return cls(
            Model.load(registry, lung or registry.current(Structure.LUNG).version, device),
            Model.load(registry, effusion or registry.current(Structure.EFFUSION).version, device),
        )

    @torch.inference_mode()
    def __call__(self, volume: Volume, progress: Progress | None = None) -> LabelMap:
        """Labels on the volume's own grid; all zero if it shows no lung. `progress` gets the share that is done."""
        report = progress or (lambda _: None)
        labels = np.zeros(volume.hu.shape, np.uint8)

        @cache
        def resampled(spacing_mm: tuple[float, float, float]) -> tuple[Upright, Tensor]:
            upright = Upright(volume.grid, spacing_mm)
            return upright, upright.resample(volume.hu, self.device)

        def segment(model: Model, near: Slices, margin_mm: float, step_mm: float, progress: Progress) -> Slices:
            """Paint one structure, looking within `margin_mm` of the slices `near`. Returns the slices that have it."""
            spacing_mm, structure = model.card.preprocessing.spacing_mm, model.card.structure
            assert spacing_mm is not None
            upright, hu = resampled(spacing_mm)
            seeds = _seeds(near, len(hu), round(margin_mm / spacing_mm[0]), max(round(step_mm / spacing_mm[0]), 1))
            sided = sweep(model, hu, seeds, progress)
            keep_large_parts(sided, 1000 * SMALLEST_PART_ML[structure] / prod(spacing_mm))
            upright.paint(labels, sided, structure)
            return np.array([plane.abs().max().item() > 0.5 for plane in sided])

        share = LUNG_SHARE_OF_TIME
        chest = segment(self.lung, np.ones(1, bool), 0, LUNG_SEARCH_STEP_MM, lambda done: report(share * done))
        segment(
            self.effusion,
            chest,
            FLUID_SEARCH_MARGIN_MM,
            FLUID_SEARCH_STEP_MM,
            lambda done: report(share + (1 - share) * done),
        )
        report(1.0)
        return labels


def _seeds(near: Slices, count: int, margin: int, step: int) -> Slices:
    """Every `step`th of `count` slices within `margin` of `near`, which covers the same length in its own steps."""
    index = np.arange(count)
    return ndimage.maximum_filter1d(near[index * len(near) // count], 2 * margin + 1) & (index % step == 0)
