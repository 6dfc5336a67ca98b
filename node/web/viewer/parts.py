"""The separate parts of a result's outlines. Voxels of one label belong to one part if they touch, even at a corner."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pleura.nets.boxes import bounding_box
from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Grid
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import Indices, find_runs
from pleura.node.findings.record import Point

MOST_PARTS = 255 // len(SEGMENTS)
"""A part's number must fit in a byte, so a label's further specks all count as its last part."""
PartMap = NDArray[np.uint8]
"""For each voxel the number of its part, or 0."""


@dataclass(frozen=True)
class Part:
    number: int
    label: Label
    volume_ml: float
    at_mm: Point
    """A patient position deep inside it."""
    is_removable: bool
    """False for the main part of a lung, without which there is no side to measure."""


class Parts:
    """Holds runs of equal voxels, which take a fiftieth of the memory of a label map.

    Each slice gets an empty last row and column, so that no run and no neighbour wraps around its edge.
    """

    def __init__(self, grid: Grid, planes: Iterable[LabelMap]) -> None:
        self._grid = grid
        self._padded = (grid.shape[0], grid.rows + 1, grid.columns + 1)
        starts, lengths, values = find_runs(np.pad(plane, (0, 1)) for plane in planes)
        slices = np.unravel_index(starts, self._padded)[0]
        self._edges = np.append(starts, np.prod(self._padded))
        self._numbers = np.zeros(len(starts), np.uint8)
        labels = [0]
        for label in np.unique(values[values > 0]).tolist():
            own = values == label
            parts = _join_touching(starts[own], lengths[own], self._padded)
            largest_first = np.argsort(-np.bincount(parts, lengths[own] * grid.voxel_ml[slices[own]]), kind="stable")
            self._numbers[own] = len(labels) + np.argsort(largest_first).clip(max=MOST_PARTS - 1)[parts]
            labels += [label] * min(len(largest_first), MOST_PARTS)
        self.label_of = np.array(labels, np.uint8)
        """Each part's label, by its number. Parts are numbered from 1, by label and then from the largest."""
        self._voxels = np.zeros((len(labels), grid.shape[0]), np.intp)
        np.add.at(self._voxels, (self._numbers, slices), lengths)
        self.by_number = {number: self._describe(number) for number in range(1, len(labels))}

    def in_slice(self, index: int) -> PartMap:
        _, rows, columns = self._padded
        first, last = np.searchsorted(self._edges, [index * rows * columns, (index + 1) * rows * columns])
        numbers = np.repeat(self._numbers[first:last], np.diff(self._edges[first : last + 1]))
        return numbers.reshape(rows, columns)[:-1, :-1]

    def at(self, voxels: Indices) -> PartMap:
        """Look up voxels whose slice, row and column are stacked on the first axis."""
        return self._numbers[
            np.searchsorted(self._edges, np.ravel_multi_index(tuple(voxels), self._padded), "right") - 1
        ]

    def slice_ml(self, label: Label, without: Collection[int] = ()) -> NDArray[np.float64]:
        """The label's volume in each slice. Whole voxels are counted first, so it sums to just what `measure` finds."""
        return self._voxels[self._kept_labels(without) == label.value].sum(axis=0) * self._grid.voxel_ml

    def label_map(self, without: Collection[int]) -> LabelMap:
        kept, labels = self._kept_labels(without), np.empty(self._grid.shape, np.uint8)
        for index, plane in enumerate(labels):
            plane[:] = kept[self.in_slice(index)]
        return labels

    def _kept_labels(self, without: Collection[int]) -> LabelMap:
        kept = self.label_of.copy()
        kept[list(without)] = 0
        return kept

    def _describe(self, number: int) -> Part:
        label, fullest = Label(self.label_of[number]), int(self._voxels[number].argmax())
        mask = self.in_slice(fullest) == number
        rows, columns = bounding_box(mask)
        depths = distance_transform_edt(np.pad(mask[rows, columns], 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depths.argmax(), depths.shape)
        x, y, z = self._grid.positions_mm(fullest, rows.start + row, columns.start + column).round(2).tolist()
        is_removable = SEGMENTS[label].finding.is_abnormal or bool(self.label_of[number - 1] == label.value)
        return Part(number, label, float(self._voxels[number] @ self._grid.voxel_ml), (x, y, z), is_removable)


def _join_touching(starts: Indices, lengths: Indices, shape: tuple[int, int, int]) -> Indices:
    """Give each run of one label the index of its part. A run can touch the next row, and three of the next slice."""
    ends, (_, rows, columns) = starts + lengths, shape
    pairs = []
    for offset in np.array([1, rows - 1, rows, rows + 1]) * columns:
        first = np.searchsorted(ends, starts + offset)
        counts = np.searchsorted(starts, ends + offset, "right") - first
        runs = np.repeat(np.arange(len(starts)), counts)
        pairs.append([runs, first[runs] + np.arange(len(runs)) - (counts.cumsum() - counts)[runs]])
    one, other = np.concatenate(pairs, axis=1)
    touching = coo_array((np.ones(len(one), bool), (one, other)), shape=(len(starts), len(starts)))
    parts: Indices = connected_components(touching, directed=False)[1]
    return parts
