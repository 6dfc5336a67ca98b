"""Moving a mask to its scan's grid by patient position, whatever its own axis order, spacing and extent."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Floats, Grid
from pleura.node.refusal import Refusal

Mask = NDArray[np.bool_]
TOLERATED_LOSS = 0.05
TOLERATED_LOSS_ML = 1.0
OFF_SLICE = 0.1
"""The share of a step by which rounded coordinates may miss their slice."""


def place(labels: LabelMap, source: Grid, target: Grid, name: str) -> LabelMap:
    """Resample `labels` from `source` to `target` by nearest neighbour. `source` must have evenly spaced slices."""
    same_matrix = sorted(source.shape) == sorted(target.shape)
    if same_matrix and not np.isclose(source.voxel_ml.mean(), target.voxel_ml.mean(), rtol=TOLERATED_LOSS):
        raise mask_mismatch(name, "it has the image's matrix and another spacing, so one has lost its geometry")
    slice_step_mm = (source.origins_mm[-1] - source.origins_mm[0]) / (len(labels) - 1)
    to_indices = np.linalg.inv([slice_step_mm, source.row_step_mm, source.column_step_mm])
    steps = np.array([target.row_step_mm, target.column_step_mm]) @ to_indices
    starts = (target.origins_mm - source.origins_mm[0]) @ to_indices
    placed = np.zeros(target.shape, np.uint8)
    for plane, start in zip(placed, starts, strict=True):
        paste(labels, steps, start, plane)
    check_kept(source.volume_ml(labels > 0), target.volume_ml(placed > 0), name)
    return placed


def paste(labels: LabelMap, steps: Floats, start: Floats, plane: LabelMap) -> None:
    """Fill `plane` from `labels`. Its first pixel lies at the indices `start`, and a row and a column add `steps`."""
    index = np.floor(start + 0.5).astype(int)
    same_plane = plane.shape == labels.shape[1:] and not index[1:].any() and 0 <= index[0] < len(labels)
    if same_plane and np.allclose(steps, np.eye(3)[1:], rtol=0, atol=1e-5):
        plane[:] = labels[index[0]]
    else:
        # The small offset rounds every pixel that lies halfway between two of the mask's in the same direction.
        matrix = np.vstack([np.zeros(3), steps]).T
        ndimage.affine_transform(labels, matrix, start + 1e-3, output=plane[None], order=0, mode="grid-constant")


def check_kept(drawn_ml: float, placed_ml: float, name: str) -> None:
    if drawn_ml - placed_ml > max(TOLERATED_LOSS * drawn_ml, TOLERATED_LOSS_ML if placed_ml else 0):
        raise mask_mismatch(name, f"{1 - placed_ml / drawn_ml:.0%} of it lies outside the scan or between its slices")


def slice_of(points_mm: Floats, grid: Grid) -> int | None:
    """The slice in whose plane all the points lie, if there is one."""
    depths_mm = points_mm @ grid.normal
    index = int(np.abs(grid.depths_mm - depths_mm.mean()).argmin())
    return (
        index if np.abs(depths_mm - grid.depths_mm[index]).max() <= OFF_SLICE * grid.extents_mm[index] + 0.05 else None
    )


def mask_mismatch(name: str, cause: str) -> Refusal:
    return Refusal(f"The mask {name} doesn't fit its image: {cause}; export both again from one viewer.")
