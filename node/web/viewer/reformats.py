"""Cuts a series in the patient's own axial, coronal and sagittal planes, whatever its tilt and its steps."""

import numpy as np
from scipy.ndimage import map_coordinates

from pleura.nets.volume import AIR_HU, Grid
from pleura.node.findings.geometry import indices_at
from pleura.node.results.orientation import PLANES
from pleura.node.series.decoding import Pixels
from pleura.node.web.viewer.parts import PartMap, Parts

MOST_PIXELS = 1024
"""The limit along each edge of a reformatted slice."""


def patient_grids(source: Grid) -> dict[str, Grid]:
    """For each plane, a grid of cubes around the source. Its slices lie as they are shown, in the order of showing."""
    slices = np.arange(source.shape[0])[:, None, None]
    corners_mm = source.positions_mm(slices, [[0], [source.rows - 1]], [0, source.columns - 1]).reshape(-1, 3)
    sizes_mm = np.ptp(corners_mm, axis=0)
    middle_mm = corners_mm.min(axis=0) + sizes_mm / 2
    step_mm = max(min(source.pixel_mm), sizes_mm.max() / (MOST_PIXELS - 1))
    grids = {}
    for name, right, down, onward in PLANES:
        axes = np.array([onward, down, right])
        shape = np.maximum(np.rint(abs(axes) @ sizes_mm / step_mm).astype(int) + 1, 2)
        origin_mm = middle_mm - (shape - 1) / 2 * step_mm @ axes
        grids[name] = Grid.from_affine(np.vstack([axes * step_mm, origin_mm]).T, tuple(shape.tolist()))
    return grids


def cut(source: Grid, hu: Pixels, parts: Parts, target: Grid, index: int) -> tuple[Pixels, PartMap]:
    """One slice of `target`: HU by linear interpolation, and the nearest voxel's part. Beyond the scan there is air."""
    positions_mm = target.positions_mm(index, *np.ogrid[: target.rows, : target.columns])
    indices = indices_at(source, *np.moveaxis(positions_mm, -1, 0))
    nearest = np.floor(indices + 0.5).astype(np.intp)
    inside = ((nearest >= 0) & (nearest < np.reshape(source.shape, (3, 1, 1)))).all(axis=0)
    cut_hu, cut_parts = np.full(inside.shape, AIR_HU, np.int16), np.zeros(inside.shape, np.uint8)
    cut_hu[inside] = map_coordinates(hu, indices[:, inside], order=1, mode="nearest")
    cut_parts[inside] = parts.at(nearest[:, inside])
    return cut_hu, cut_parts
