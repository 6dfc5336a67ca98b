"""Running one model over an upright volume, on no more slices and pixels than it needs."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from pleura.nets.boxes import span
from pleura.nets.model import Model, context_indices

TISSUE_HU = -500
COARSE = 4
"""The body is looked for at every fourth voxel."""
REACH = 3
"""A slice is visited if one this near has any of the structure."""

Progress = Callable[[float], None]
Slices = NDArray[np.bool_]


def body_field(hu: Tensor) -> tuple[slice, slice]:
    """The rows and columns that hold the patient, with a margin, and not the table or the air around."""
    parts, count = ndimage.label((hu[::COARSE, ::COARSE, ::COARSE] > TISSUE_HU).cpu().numpy())
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    body = (sizes > sizes.max() / 4)[parts].any(0) if count else np.ones(parts.shape[1:], bool)
    rows, columns = (span(ndimage.binary_dilation(body.any(axis))) for axis in (1, 0))
    return slice(COARSE * rows.start, COARSE * rows.stop), slice(COARSE * columns.start, COARSE * columns.stop)


def sweep(model: Model, hu: Tensor, seeds: Slices, progress: Progress) -> Tensor:
    """The structure's probability, negated on the patient's right.

    It starts at the `seeds` and spreads for as long as it finds the structure, so nothing can outgrow its range.
    """
    sided = torch.zeros_like(hu)
    if seeds.any():
        rows, columns = body_field(hu[span(seeds)])
        inside = sided[:, rows, columns]
        _spread(model, hu[:, rows, columns], inside, seeds, progress)
        # Where a tight field of view leaves out the chest wall, lung goes on beyond all that is tissue.
        edges = torch.cat([inside[:, [0, -1]].flatten(), inside[:, :, [0, -1]].flatten()])
        if inside.shape != sided.shape and (edges.abs() > 0.5).any():
            _spread(model, hu, sided.zero_(), seeds, lambda _: None)
    return sided


def _spread(model: Model, hu: Tensor, sided: Tensor, seeds: Slices, progress: Progress) -> None:
    visited, found = np.zeros_like(seeds), np.zeros_like(seeds)
    while len(waiting := np.flatnonzero((seeds | ndimage.maximum_filter1d(found, 2 * REACH + 1)) & ~visited)):
        batch = waiting[: model.batch]
        slices = torch.from_numpy(batch).to(hu.device)
        try:
            logits = model.logits(hu[context_indices(slices, len(hu), model.card.preprocessing)])
        except torch.OutOfMemoryError:
            if model.batch == 1:
                raise
            model.batch //= 2
            continue
        sided[slices] = logits[:, 0].sigmoid().copysign(logits[:, 1])
        visited[batch], found[batch] = True, (logits[:, 0].amax((1, 2)) > 0).cpu().numpy()
        progress(visited.mean())
