"""The regions of a radiotherapy structure set."""

from collections.abc import Iterator

import numpy as np
from pydicom import Dataset

from pleura.nets.volume import Floats, Grid
from pleura.node.masks.placement import Mask, mask_mismatch, slice_of
from pleura.node.masks.seg import Part


def regions(structures: Dataset) -> Iterator[Part]:
    for region in structures.StructureSetROISequence:
        automatic = region.get("ROIGenerationAlgorithm") == "AUTOMATIC"
        program = str(region.get("ROIGenerationDescription") or "") if automatic else None
        yield Part(int(region.ROINumber), str(region.get("ROIName") or f"ROI {region.ROINumber}"), program)


def region_mask(structures: Dataset, part: Part, grid: Grid) -> Mask:
    """Fill a region's closed contours. A contour inside another is a hole in it."""
    mask = np.zeros(grid.shape, bool)
    drawn = (each for each in structures.ROIContourSequence if each.ReferencedROINumber == part.number)
    for contour in (contour for each in drawn for contour in each.get("ContourSequence") or ()):
        if not contour.ContourGeometricType.startswith("CLOSED"):
            continue
        points_mm = _points_mm(contour)
        if (index := slice_of(points_mm, grid)) is None:
            raise mask_mismatch(part.name, f"a contour at z = {points_mm[0, 2]:.1f} mm lies on no slice")
        corners = (points_mm - grid.origins_mm[index]) @ grid.to_pixels
        if (np.abs(corners.mean(0) / mask.shape[1:] - 0.5) > 0.51).any():
            raise mask_mismatch(part.name, f"a contour at z = {points_mm[0, 2]:.1f} mm lies outside the scan")
        toggle_inside(mask[index], corners)
    return mask


def _points_mm(contour: Dataset) -> Floats:
    """Parse the points from the raw bytes, since pydicom would make an object for each of a million numbers."""
    value = contour.get_item("ContourData").value
    return np.array(value.strip(b"\0 ").split(b"\\") if isinstance(value, bytes) else value, float).reshape(-1, 3)


def toggle_inside(plane: Mask, corners: Floats) -> None:
    """Invert the pixels whose centres lie inside a polygon of (row, column) corners."""
    (rows, columns), (next_rows, next_columns) = corners.T, np.roll(corners, -1, 0).T
    top, bottom = np.ceil([rows.min(), rows.max()]).clip(0, len(plane)).astype(int)
    lines = np.arange(top, bottom)[:, None]
    line, edge = np.nonzero((rows <= lines) != (next_rows <= lines))
    along = (line + top - rows[edge]) / (next_rows - rows)[edge]
    crossed_at = np.ceil(columns[edge] + along * (next_columns - columns)[edge]).clip(0, plane.shape[1]).astype(int)
    crossings = np.zeros((len(lines), plane.shape[1] + 1), bool)
    np.logical_xor.at(crossings, (line, crossed_at), True)
    plane[top:bottom] ^= np.logical_xor.accumulate(crossings, 1)[:, :-1]
