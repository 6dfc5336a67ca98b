"""Measurements of one side's fluid, besides its volume."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Grid, Volume
from pleura.node.findings.geometry import indices_at, labels_at
from pleura.node.findings.record import Point, Side, Size

BORDER_MM = 2.0
"""Voxels this near the fluid's border are mixed with lung or rib."""
RAY_STEP_MM = 0.5
RAY_SPACING_MM = 3.0
BORDERLINE = 0.05
"""A reach this near a quartile's limit is graded by depth instead."""


def mean_hu(volume: Volume, labels: LabelMap, label: Label) -> float | None:
    """The mean away from the edges, or None when the fluid is all edge."""
    grid = volume.grid
    box = _bounding_box(labels, label)
    core = labels[box] == label.value
    for axis, step_mm in enumerate((float(np.median(grid.extents_mm)), *grid.pixel_mm)):
        for _ in range(max(1, round(BORDER_MM / step_mm))):
            core = _peel(core, axis)
    if not core.any():
        return None
    sums, counts = volume.hu[box].sum(axis=(1, 2), where=core), np.count_nonzero(core, axis=(1, 2))
    return float(sums @ grid.voxel_ml[box[0]] / (counts @ grid.voxel_ml[box[0]]))


def _bounding_box(labels: LabelMap, label: Label) -> tuple[slice, ...]:
    slices = [index for index, plane in enumerate(labels) if (plane == label.value).any()]
    shadow = (labels[slices[0] : slices[-1] + 1] == label.value).any(axis=0)
    rows, columns = np.flatnonzero(shadow.any(axis=1)), np.flatnonzero(shadow.any(axis=0))
    return tuple(slice(found[0], found[-1] + 1) for found in (slices, rows, columns))


def _peel(mask: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
    peeled = np.zeros_like(mask)
    source = np.moveaxis(mask, axis, 0)
    np.moveaxis(peeled, axis, 0)[1:-1] = source[:-2] & source[1:-1] & source[2:]
    return peeled


@dataclass(frozen=True)
class Depth:
    mm: float
    from_mm: Point
    hemithorax_mm: float
    """The greatest front-to-back size of lung and fluid together, on the same lines."""

    @property
    def size(self) -> Size:
        """After Moy et al., Chest 2013;143:1054: by the quartile that the fluid reaches, and on a border by depth."""
        reach = self.mm / self.hemithorax_mm
        if abs(reach - 0.25) <= BORDERLINE:
            return Size.SMALL if self.mm <= 30 else Size.MODERATE
        if abs(reach - 0.5) <= BORDERLINE:
            return Size.MODERATE if self.mm <= 100 else Size.LARGE
        return Size.SMALL if reach < 0.25 else Size.MODERATE if reach < 0.5 else Size.LARGE


def greatest_depth(grid: Grid, labels: LabelMap, side: Side, hemithorax_mm: Floats) -> Depth | None:
    """The longest front-to-back run of fluid about the midclavicular line, taken as the side's middle third.

    Further out, a line runs along the chest wall and makes a thin film look deep, so it is used only for fluid that
    lies nowhere else. `hemithorax_mm` is a sample of positions in the side's lung and fluid.
    """
    low, high = np.percentile(hemithorax_mm, [0.1, 99.9], axis=0)
    margin_mm = max(grid.extents_mm.max(), *grid.pixel_mm) + 10
    y = np.arange(low[1] - margin_mm, high[1] + margin_mm, RAY_STEP_MM)
    z = np.arange(low[2], high[2] + RAY_SPACING_MM, RAY_SPACING_MM)
    one_third, middle, another_third = np.array_split(
        np.arange(low[0], high[0] + 3 * RAY_SPACING_MM, RAY_SPACING_MM), 3
    )
    for x in (middle, np.concatenate([one_third, another_third])):
        rays = np.stack([labels_at(labels, indices_at(grid, across, y, z[:, None])) for across in x])
        runs = _run_lengths(rays == side.effusion)
        if runs.any():
            # Of equally deep lines the central one is taken: it shows the fluid best.
            deepest = np.argwhere(runs == runs.max())
            i, k, j = deepest[np.abs(deepest - deepest.mean(axis=0)).sum(axis=1).argmin()]
            depth_mm = float(runs.max() * RAY_STEP_MM)
            front = (float(x[i]), float(y[j] + RAY_STEP_MM / 2 - depth_mm), float(z[k]))
            return Depth(depth_mm, front, _longest_span((rays == side.effusion) | (rays == side.lung)) * RAY_STEP_MM)
    return None


def _run_lengths(rays: NDArray[np.bool_]) -> NDArray[np.intp]:
    """At each step of each ray, for how many steps it has been true."""
    steps = np.arange(1, rays.shape[-1] + 1)
    return steps - np.maximum.accumulate(np.where(rays, 0, steps), axis=-1)


def _longest_span(rays: NDArray[np.bool_]) -> int:
    """The most steps from the first true one to the last, on any ray."""
    hit = rays[rays.any(axis=-1)]
    return int((hit.shape[-1] - hit.argmax(axis=-1) - hit[:, ::-1].argmax(axis=-1)).max())
