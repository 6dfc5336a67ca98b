"""The second stage: a 2D network draws its structure where the anatomy model says that it may be.

The 2D network sees only the image, never the anatomy model's answer. The two therefore err independently, and their
agreement tells how far a finding can be trusted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import call

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pleura.nets.anatomy import Anatomy
from pleura.nets.boxes import bounding_box
from pleura.nets.crop import fitted
from pleura.nets.labels import STRUCTURES, Structure
from pleura.nets.masks import SoftMask
from pleura.nets.model import Indices, Model
from pleura.nets.postprocess import CORNER_CONNECTED, dilate, remove_small_parts
from pleura.nets.resampling import Resampler
from pleura.nets.search import ProgressCallback
from pleura.nets.streams import in_streams
from pleura.nets.volume import Volume

CANDIDATE_PROBABILITY = 0.1
"""A 2D network is run where the anatomy model gives its structure this probability, or sees a look-alike."""
SMALLEST_CANDIDATE_ML = 2.0
REACH_MM = 6
"""It is run on this many more millimetres of slices above and below."""
MARGIN_PIXELS, SMALLEST_CROP_PIXELS = 12, 112
SLICES_A_CROP = 16
"""So many slices share one crop, which is just large enough for them."""

Crop = tuple[Indices, slice, slice]
"""Slices, rows and columns."""


@dataclass(frozen=True, eq=False)
class SideRun:
    """One 2D network's work on one side of the chest. Its tensors are on the grid of `resampler`."""

    model: Model
    sign: int
    """−1 for the patient's right and 1 for the left."""
    resampler: Resampler
    hu: Tensor
    probability: Tensor
    """What the network has found so far."""
    crops: list[Crop]

    def run(self, crop: Crop) -> None:
        slices, rows, columns = crop
        logits = self.model.run_batch(self.hu[:, rows, columns], slices)
        self.probability[slices, rows, columns] = logits[:, 0].sigmoid()


def draw(volume: Volume, models: Sequence[Model], anatomy: Anatomy, progress: ProgressCallback) -> list[SoftMask]:
    """The masks of each model's structure, a side at a time, and of any part of it that is in doubt.

    All sides and models go through each stage together, so that every core has work until the end.
    """
    device = anatomy.side.device
    planned = in_streams(lambda pair: _plan(volume, anatomy, *pair), list(product(models, (-1, 1))), device)
    sides = [side for side in planned if side]
    crops = [partial(side.run, crop) for side in reversed(sides) for crop in side.crops]  # The slowest model is last.
    for done, _ in enumerate(in_streams(call, crops, device), 1):
        progress(done / len(crops))
    return [mask for masks in in_streams(lambda side: _combine(side, anatomy), sides, device) for mask in masks]


def _plan(volume: Volume, anatomy: Anatomy, model: Model, sign: int) -> SideRun | None:
    """None if the anatomy model sees nothing on this side that could be the model's structure."""
    structure, preprocessing, coarse = model.card.structure.draws, model.card.preprocessing, anatomy.resampler
    assert preprocessing.spacing_mm is not None
    wanted = _candidates(anatomy, structure, anatomy.side == sign)
    if not wanted.any():
        return None
    whole = Resampler(volume.grid, preprocessing.spacing_mm)
    slices, *field = _box(whole, coarse, wanted, model.network.multiple)
    context = max(map(abs, preprocessing.context)) + 1
    slices = slice(max(slices.start - context, 0), min(slices.stop + context, len(whole.axes_mm[0])))
    resampler = whole.cropped([slices, *field])

    nearest = np.abs(resampler.axes_mm[0][:, None] - coarse.axes_mm[0]).argmin(1)
    needed, crops = np.flatnonzero(wanted[nearest].any((1, 2))), []
    for start in range(0, len(needed), SLICES_A_CROP):
        slab = needed[start : start + SLICES_A_CROP]
        _, rows, columns = _box(resampler, coarse, wanted[nearest[slab]], model.network.multiple)
        crops.append((slab, rows, columns))
    hu = resampler.resample(volume.hu, model.device)
    return SideRun(model, sign, resampler, hu, torch.zeros_like(hu), crops)


def _candidates(anatomy: Anatomy, structure: Structure, on_side: Tensor) -> NDArray[np.bool_]:
    """Where on the anatomy model's grid a 2D network is to look for `structure`."""
    likely = anatomy.probabilities[structure] > CANDIDATE_PROBABILITY
    for other in STRUCTURES[structure].resembles:
        likely |= anatomy.probabilities[other] > 0.5
    candidates = (likely & on_side).float()
    remove_small_parts(candidates, SMALLEST_CANDIDATE_ML / anatomy.resampler.voxel_ml)
    return dilate(candidates > 0, [round(REACH_MM / anatomy.resampler.spacing_mm[0]), 0, 0]).cpu().numpy()


def _combine(side: SideRun, anatomy: Anatomy) -> list[SoftMask]:
    """Average the two networks. Where the structure has a doubtful counterpart, that gets what they disagree on."""
    structure, resampler, on_side = side.model.card.structure.draws, side.resampler, anatomy.side == side.sign
    description = STRUCTURES[structure]

    def mask(of: Structure, probability: Tensor) -> SoftMask:
        return SoftMask(of, resampler, probability.mul_(side.sign)).without_small_parts()

    fine = side.probability.mul_(resampler.transfer(on_side.float(), anatomy.resampler))
    if not description.anatomy_weight and not description.doubtful:
        return [mask(structure, fine)]
    coarse = resampler.transfer(anatomy.probabilities[structure] * on_side, anatomy.resampler)
    mean = fine.lerp(coarse, description.anatomy_weight)
    if not description.doubtful:
        return [mask(structure, mean)]
    first, second = ((each > 0.5).cpu().numpy() for each in (fine, coarse))
    mean.masked_fill_(torch.from_numpy(_disputed_parts(first, second, description.least_agreement)).to(mean.device), 0)
    return [mask(structure, mean), mask(description.doubtful, torch.maximum(fine, coarse))]


def _disputed_parts(fine: np.ndarray, coarse: np.ndarray, least_dice: float) -> np.ndarray:
    """The connected parts of either mask in which the two masks' Dice with each other is under `least_dice`."""
    disputed, box = np.zeros_like(fine), bounding_box(fine | coarse)
    if fine[box].size:
        parts, count = ndimage.label(fine[box] | coarse[box], CORNER_CONNECTED)
        both, first, second = (
            np.bincount(parts[each[box]], minlength=count + 1) for each in (fine & coarse, fine, coarse)
        )
        disputed[box] = (2 * both < least_dice * (first + second))[parts]
    return disputed


def _box(fine: Resampler, coarse: Resampler, wanted: NDArray[np.bool_], multiple: int) -> list[slice]:
    """The part of the grid of `fine` that covers `wanted`, which is on that of `coarse`, with a margin in-plane."""
    slices, rows, columns = (
        slice(*(np.searchsorted(fine_mm, coarse_mm[[side.start, side.stop - 1]]) + np.array([0, 1])).tolist())
        for side, coarse_mm, fine_mm in zip(bounding_box(wanted), coarse.axes_mm, fine.axes_mm, strict=True)
    )

    def padded(side: slice) -> slice:
        margin = max(MARGIN_PIXELS, (SMALLEST_CROP_PIXELS - side.stop + side.start) // 2)
        return slice(side.start - margin, side.stop + margin)

    return [slices, *fitted((padded(rows), padded(columns)), multiple, tuple(map(len, fine.axes_mm[1:])))]
