"""Looking at a label map in patient space, whatever the orientation, tilt and steps of its grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Grid, Volume

SAMPLES = 20_000


@dataclass(frozen=True, eq=False)
class Region:
    """One label's exact volume, and a random sample of its voxels for all that needs no more than an estimate."""

    volume_ml: float
    positions_mm: Floats
    hu: NDArray[np.int16]

    @classmethod
    def of(cls, volume: Volume, labels: LabelMap, label: Label) -> Self:
        slice_ml = np.array([np.count_nonzero(plane == label.value) for plane in labels]) * volume.grid.voxel_ml
        random = np.random.default_rng(0)
        chosen = [np.empty(0, np.intp)]
        for index in np.flatnonzero(slice_ml):
            inside = np.flatnonzero(labels[index] == label.value)
            count = int(np.ceil(SAMPLES * slice_ml[index] / slice_ml.sum()))
            chosen.append(index * labels[index].size + random.choice(inside, count))
        voxels = np.unravel_index(np.concatenate(chosen), labels.shape)
        return cls(float(slice_ml.sum()), volume.grid.positions_mm(*voxels), volume.hu[voxels])


def indices_at(grid: Grid, x_mm: ArrayLike, y_mm: ArrayLike, z_mm: ArrayLike) -> Floats:
    """Fractional (slice, row, column), stacked on the first axis, of patient coordinates that broadcast together."""

    def along(vector: Floats) -> Floats:
        return np.multiply(x_mm, vector[0]) + np.multiply(y_mm, vector[1]) + np.multiply(z_mm, vector[2])

    # One made-up slice at each end gives the end slices their outer halves, and sends all beyond them off the grid.
    origins = np.pad(grid.origins_mm, ((1, 1), (0, 0)), "reflect", reflect_type="odd")
    depths, depth = origins @ grid.normal, along(grid.normal)
    per_row, per_column = np.linalg.pinv(np.stack([grid.row_step_mm, grid.column_step_mm], axis=1))
    in_plane = [along(per) - np.interp(depth, depths, origins @ per) for per in (per_row, per_column)]
    return np.stack([np.interp(depth, depths, np.arange(-1, len(origins) - 1)), *in_plane])


def labels_at(labels: LabelMap, indices: Floats) -> LabelMap:
    """The nearest voxel's label, and 0 off the grid."""
    nearest = np.floor(indices + 0.5).astype(np.intp)
    inside = np.all([(axis >= 0) & (axis < size) for axis, size in zip(nearest, labels.shape, strict=True)], axis=0)
    found = np.zeros(inside.shape, np.uint8)
    found[inside] = labels[tuple(nearest[:, inside])]
    return found
