"""Where the edge of the scan cuts through a label, and over what area."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Volume

EDGE_MM = 3.0
"""A label this near an edge reaches it. The networks work on coarser voxels, and may stop short of the last ones."""
PADDING_HU = -1000
"""A pixel that is never above this, in any slice, was not reconstructed, or lies outside the body."""


@dataclass
class Cut:
    """Areas of cross-section, in cm², that lie on the edge of the scan."""

    base_cm2: float = 0.0
    apex_cm2: float = 0.0
    wall_cm2: float = 0.0
    """At the front, the back or the sides."""
    end_slices_cm2: float = 0.0
    """The part of the three above that lies in the first and last slices."""

    @property
    def total_cm2(self) -> float:
        return self.base_cm2 + self.apex_cm2 + self.wall_cm2

    def add(self, outward: Floats, area_cm2: float) -> None:
        toward_head = outward[2] / np.linalg.norm(outward)
        if toward_head < -0.5:
            self.base_cm2 += area_cm2
        elif toward_head > 0.5:
            self.apex_cm2 += area_cm2
        else:
            self.wall_cm2 += area_cm2


def find_cuts(volume: Volume, labels: LabelMap) -> dict[Label, Cut]:
    cuts = {label: Cut() for label in Label}
    for outward, areas_cm2 in _end_slices(volume, labels):
        for label, cut in cuts.items():
            cut.add(outward, areas_cm2[label])
            cut.end_slices_cm2 += areas_cm2[label]
    for outward, areas_cm2 in _field_edges(volume, labels):
        for label, cut in cuts.items():
            cut.add(outward, areas_cm2[label])
    return cuts


def _counts(voxels: LabelMap) -> Floats:
    return np.bincount(voxels.ravel(), minlength=max(Label) + 1).astype(float)


def _end_slices(volume: Volume, labels: LabelMap) -> Iterator[tuple[Floats, Floats]]:
    """For each end of the stack, the way out and each label's area there."""
    grid = volume.grid
    pixel_cm2 = np.prod(grid.pixel_mm) / 100
    for end, outward in ((0, -grid.normal), (-1, grid.normal)):
        near = np.abs(grid.depths_mm - grid.depths_mm[end]) < EDGE_MM - 0.1  # less the rounding in 3 mm steps
        yield outward, np.max([_counts(plane) for plane in labels[near]], axis=0) * pixel_cm2


def _field_edges(volume: Volume, labels: LabelMap) -> Iterator[tuple[Floats, Floats]]:
    """The same for the four ways out of the field of view, which may be the matrix or a circle within it."""
    grid = volume.grid
    seen = volume.hu.max(axis=0) > PADDING_HU
    for axis, step_mm in enumerate((grid.row_step_mm, grid.column_step_mm)):
        width = max(1, round(EDGE_MM / grid.pixel_mm[axis]))
        for way in (-1, 1):
            seen_further_out = np.roll(np.pad(seen, width), -way * width, axis)[width:-width, width:-width]
            rim = seen & ~seen_further_out
            areas_mm2 = grid.extents_mm @ [_counts(plane[rim]) for plane in labels] * grid.pixel_mm[1 - axis] / width
            yield way * step_mm, areas_mm2 / 100
