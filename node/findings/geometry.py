"""Looking at a label map in patient space, whatever the orientation, tilt and steps of its grid."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Grid, Volume

SAMPLES = 20_000
Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Region:
    """One label's exact volume, and a random sample of its voxels from which its shape and place are estimated."""

    volume_ml: float
    positions_mm: Floats
    hu: NDArray[np.int16]


def find_regions(volume: Volume, labels: LabelMap) -> dict[Label, Region]:
    """Run-length encode the label map in one pass, and measure each label on its runs, which are few."""
    starts, lengths, values = find_runs(labels)
    return {label: _region(volume, starts[values == label.value], lengths[values == label.value]) for label in Label}


def pooled(regions: Sequence[Region], count: int) -> Floats:
    """About `count` positions that sample the regions together, each in proportion to its volume."""
    total_ml = sum(region.volume_ml for region in regions) or 1
    picks = (
        np.linspace(0, len(region.hu), math.ceil(count * region.volume_ml / total_ml), endpoint=False, dtype=np.intp)
        for region in regions
    )
    return np.concatenate([region.positions_mm[picked] for region, picked in zip(regions, picks, strict=True)])


def find_runs(labels: Iterable[LabelMap]) -> tuple[Indices, Indices, LabelMap]:
    """The start in the flattened volume, the length and the value of each run of equal voxels within a slice."""
    starts, lengths, values = (np.concatenate(part) for part in zip(*map(_runs, labels, count()), strict=True))
    return starts, lengths, values


def _runs(plane: LabelMap, index: int) -> tuple[Indices, Indices, LabelMap]:
    flat = plane.ravel()
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    return index * flat.size + edges[:-1], np.diff(edges), flat[edges[:-1]]


def _region(volume: Volume, starts: Indices, lengths: Indices) -> Region:
    grid = volume.grid
    counts = np.bincount(starts // (grid.rows * grid.columns), lengths, len(volume.hu)).astype(np.intp)
    slice_ml = counts * grid.voxel_ml
    drawn = np.ceil(SAMPLES * slice_ml / (slice_ml.sum() or 1)).astype(np.intp)
    # A voxel's rank is its place among all of this label's.
    ranks = np.repeat(counts.cumsum() - counts, drawn) + np.random.default_rng(0).integers(np.repeat(counts, drawn))
    ends = lengths.cumsum()
    runs = np.searchsorted(ends, ranks, "right")
    voxels = np.unravel_index(starts[runs] + lengths[runs] - (ends[runs] - ranks), grid.shape)
    return Region(float(slice_ml.sum()), grid.positions_mm(*voxels), volume.hu[voxels])


def indices_at(grid: Grid, x_mm: ArrayLike, y_mm: ArrayLike, z_mm: ArrayLike) -> Floats:
    """Fractional (slice, row, column), stacked on the first axis, of patient coordinates that broadcast together."""

    def along(vector: Floats) -> Floats:
        return np.multiply(x_mm, vector[0]) + np.multiply(y_mm, vector[1]) + np.multiply(z_mm, vector[2])

    # One made-up slice at each end gives the end slices their outer halves, and sends all beyond them off the grid.
    origins = np.pad(grid.origins_mm, ((1, 1), (0, 0)), "reflect", reflect_type="odd")
    depths, depth = origins @ grid.normal, along(grid.normal)
    in_plane = [along(per) - np.interp(depth, depths, origins @ per) for per in grid.to_pixels.T]
    return np.stack([np.interp(depth, depths, np.arange(-1, len(origins) - 1)), *in_plane])


def labels_at(labels: LabelMap, indices: Floats) -> LabelMap:
    """The nearest voxel's label, and 0 off the grid."""
    nearest = np.floor(indices + 0.5).astype(np.intp)
    inside = np.all([(axis >= 0) & (axis < size) for axis, size in zip(nearest, labels.shape, strict=True)], axis=0)
    found = np.zeros(inside.shape, np.uint8)
    found[inside] = labels[tuple(nearest[:, inside])]
    return found
