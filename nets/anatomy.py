"""The first stage: a 3D network finds each pleural cavity and what fills it, on coarse voxels."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from pleura.nets.crop import Body, fitted
from pleura.nets.labels import STRUCTURES, Structure
from pleura.nets.masks import SoftMask
from pleura.nets.model import Model
from pleura.nets.postprocess import dilate, one_border_per_row, remove_small_parts
from pleura.nets.resampling import Resampler
from pleura.nets.volume import Volume

CONTENTS = (Structure.LUNG, Structure.AIRLESS_LUNG, Structure.EFFUSION, Structure.PNEUMOTHORAX)
"""What fills a pleural cavity. The network's outputs are a softmax over the outside and these, and then the side."""
OUTPUTS = len(CONTENTS) + 2
CAVITY_PROBABILITY = 0.2
CAVITY_MARGIN_MM = 6.0
"""The later networks may draw this far beyond where the cavity has that probability."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """The anatomy model's answer for one scan. Its tensors are on the grid of `resampler`."""

    resampler: Resampler
    probabilities: dict[Structure, Tensor]
    side: Tensor
    """−1 in and near the right pleural cavity, 1 in and near the left, and 0 elsewhere."""

    @classmethod
    @torch.inference_mode()
    def find(cls, volume: Volume, model: Model) -> Self:
        assert model.card.preprocessing.spacing_mm is not None
        resampler = Resampler(volume.grid, model.card.preprocessing.spacing_mm)
        hu = resampler.resample(volume.hu, model.device)
        body = slice(0, len(hu)), *fitted(Body(hu).field, model.network.multiple, hu.shape[1:])
        resampler, logits = resampler.cropped(body), model.logits(hu[None, None, *body])[0].contiguous()
        outside, *contents = logits[:-1].softmax(0)
        cavity = (outside < 1 - CAVITY_PROBABILITY).float()
        remove_small_parts(cavity, STRUCTURES[Structure.LUNG].smallest_part_ml / resampler.voxel_ml)
        near = dilate(cavity > 0, [round(CAVITY_MARGIN_MM / step) for step in resampler.spacing_mm])
        votes = (near * logits[-1].tanh()).cpu().numpy()
        side = torch.from_numpy(one_border_per_row(votes)).sign_().to(model.device)
        return cls(resampler, dict(zip(CONTENTS, contents, strict=True)), side)

    def mask(self, structure: Structure) -> SoftMask:
        """One of `CONTENTS`, as this network alone draws it."""
        return SoftMask(structure, self.resampler, self.probabilities[structure] * self.side).without_small_parts()
