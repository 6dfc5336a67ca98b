"""Running one model over an upright volume, on no more slices and pixels than it needs.

A sweep starts at a few slices and spreads for as long as it finds the structure. A slice in which the structure
reaches the edge of the field is run again in a wider one. So nothing can outgrow the range that is searched.
"""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pleura.nets.boxes import span
from pleura.nets.fields import Body, Field, fitted, reaches_edge, widened
from pleura.nets.model import Indices, Model

REACH = 3
"""A slice is visited if one this near has any of the structure."""
MARGIN = 8
"""The least context around a structure, in pixels."""

Progress = Callable[[float], None]
Slices = NDArray[np.bool_]


def sweep(model: Model, hu: Tensor, seeds: Slices, lungs: Field | None, progress: Progress) -> Tensor:
    """The structure's probability, negated on the patient's right. Without `lungs`, some seeds show where to look."""
    search = _Search(model, hu, progress)
    if not seeds.any():
        return search.sided
    body = Body(hu[span(seeds)])
    if lungs:
        tight = body.mirrored(lungs)
    else:
        search.visit(np.flatnonzero(seeds)[::2], body.field)
        tight = body.mirrored(search.box) if search.footprint.any() else body.field
    # Where a small field of view leaves out the chest wall, lung goes on beyond all that is tissue.
    whole = slice(0, hu.shape[1]), slice(0, hu.shape[2])
    for field in (widened(tight, MARGIN), body.field, whole):
        search.spread(seeds, field)
    return search.sided


class _Search:
    def __init__(self, model: Model, hu: Tensor, progress: Progress) -> None:
        self._model, self._hu, self._progress = model, hu, progress
        self._visited, self._found, self._cut_off = np.zeros((3, len(hu)), bool)
        self.sided = torch.zeros_like(hu)
        self.footprint = np.zeros(hu.shape[1:], bool)

    @property
    def box(self) -> Field:
        return span(self.footprint.any(1)), span(self.footprint.any(0))

    def spread(self, seeds: Slices, field: Field) -> None:
        waiting = self._cut_off | self._unvisited(seeds)
        while waiting.any():
            self.visit(np.flatnonzero(waiting), field)
            waiting = self._unvisited(seeds)

    def visit(self, slices: Indices, field: Field) -> None:
        field = fitted(field, self._model.network.multiple, self.footprint.shape)
        for batch, logits in self._model.run_slices(self._hu[:, *field], slices):
            self.sided[batch, *field] = logits[:, 0].sigmoid().copysign(logits[:, 1])
            inside = (logits[:, 0] > 0).cpu().numpy()
            self.footprint[field] |= inside.any(0)
            self._visited[batch], self._found[batch] = True, inside.any((1, 2))
            self._cut_off[batch] = reaches_edge(inside, field, self.footprint.shape)
            self._progress(self._visited.mean())

    def _unvisited(self, seeds: Slices) -> Slices:
        return (seeds | ndimage.maximum_filter1d(self._found, 2 * REACH + 1)) & ~self._visited
