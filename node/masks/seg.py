"""Names the segments of a DICOM SEG and places them on a scan's grid, whichever grid they were drawn on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from pleura.nets.volume import Floats, Grid
from pleura.node.masks.placement import Mask, check_kept, mask_mismatch, paste, place, slice_of
from pleura.node.refusal import Refusal
from pleura.node.series import limits
from pleura.node.series.seg_reader import SegReader


@dataclass(frozen=True)
class Part:
    """A segment of a SEG, or a region of an RTSTRUCT."""

    number: int
    name: str
    program: str | None
    """The algorithm's name, if the file says that the part was made automatically."""


def segments(seg: Dataset) -> Iterator[Part]:
    for segment in seg.SegmentSequence:
        automatic = segment.get("SegmentAlgorithmType") == "AUTOMATIC"
        if segment.SegmentNumber:  # A label map's 0 is its background.
            program = str(segment.get("SegmentAlgorithmName") or "") if automatic else None
            yield Part(segment.SegmentNumber, _name(segment), program)


def _name(segment: Dataset) -> str:
    """Return the segment's label, or the meaning of its code if the label is empty or a default such as "Segment 1".

    Viewers also put a default code on every segment, so a code replaces a label only if it names a part of the chest.
    """
    label = str(segment.get("SegmentLabel") or "")
    if not re.fullmatch(r"(segment)?[\W\d_]*", label, re.I):
        return label
    kinds = list(segment.get("SegmentedPropertyTypeCodeSequence") or ())
    modifiers = [each for kind in kinds for each in kind.get("SegmentedPropertyTypeModifierCodeSequence") or ()]
    coded = " ".join(str(code.get("CodeMeaning", "")) for code in modifiers + kinds)
    return coded if not label or re.search("lung|pleura|effusion", coded, re.I) else label


def segment_mask(seg: SegReader, part: Part, grid: Grid) -> Mask:
    """Return one segment on `grid`. Frames that lie on its slices are pasted one by one; others are resampled."""
    frames, (rows, columns) = seg.frames_of(part.number), seg.pixels.shape
    mask = np.zeros(grid.shape, np.uint8)
    if not frames:
        return mask.view(bool)
    limits.check_shape(len(frames), rows, columns)
    measures = seg.group(frames[0], "PixelMeasuresSequence")
    directions = np.array(seg.group(frames[0], "PlaneOrientationSequence").ImageOrientationPatient, float)
    # OHIF leaves the spacing out. It draws on the scan's own pixels, which the matrix confirms.
    is_implied = not measures.get("PixelSpacing") and (rows, columns) == grid.shape[1:]
    spacing_mm = grid.pixel_mm if is_implied else measures.PixelSpacing
    steps_mm = directions.reshape(2, 3)[::-1] * np.array(spacing_mm, float)[:, None]
    origins_mm = np.array([seg.group(each, "PlanePositionSequence").ImagePositionPatient for each in frames], float)
    planes = (plane.view(np.uint8) for plane in seg.pixels.masks(part.number, frames))
    corners_mm = np.array([[0, 0], [rows, 0], [0, columns]]) @ steps_mm
    slices = [index for origin in origins_mm if (index := slice_of(origin + corners_mm, grid)) is not None]
    step_mm = abs(float(measures.get("SpacingBetweenSlices") or 0))
    if len(slices) < len(frames) or _is_coarser(slices, step_mm, grid):
        step_mm = step_mm or float(measures.get("SliceThickness") or 0)
        return place(*_as_volume(list(planes), origins_mm, steps_mm, step_mm, part), grid, part.name).view(bool)

    axes = np.column_stack([np.zeros(3), np.linalg.pinv(steps_mm)])
    steps, pasted = np.array([grid.row_step_mm, grid.column_step_mm]) @ axes, np.empty_like(mask[0])
    drawn_ml = 0.0
    for plane, origin, index in zip(planes, origins_mm, slices, strict=True):
        if count := np.count_nonzero(plane):
            paste(plane[None], steps, (grid.origins_mm[index] - origin) @ axes, pasted)
            mask[index] |= pasted
            drawn_ml += float(count * np.linalg.norm(np.cross(*steps_mm)) * grid.extents_mm[index] / 1000)
    check_kept(drawn_ml, grid.volume_ml(mask.view(bool)), part.name)
    return mask.view(bool)


def _is_coarser(slices: list[int], step_mm: float, grid: Grid) -> bool:
    """Whether each frame stands for several slices. The stated spacing alone is often wrong."""
    apart = np.diff(np.unique(slices))
    return bool(len(apart) and apart.min() > 1 and step_mm > 1.5 * np.median(grid.extents_mm))


def _as_volume(
    planes: list[NDArray[np.uint8]], origins_mm: Floats, steps_mm: Floats, stated_mm: float, part: Part
) -> tuple[NDArray[np.uint8], Grid]:
    """Stack the frames at even steps, filling in the empty frames that the file left out."""
    normal = np.cross(*steps_mm)
    normal /= np.linalg.norm(normal)
    depths_mm = origins_mm @ normal - (origins_mm @ normal).min()
    apart_mm = np.diff(np.unique(depths_mm.round(2)))
    step_mm = apart_mm.min() if len(apart_mm) else stated_mm
    if not step_mm > 0:
        raise mask_mismatch(part.name, "its one frame lies on no slice")
    indices = np.concatenate([[0], np.rint(apart_mm / step_mm).cumsum()]).astype(int)
    indices = indices[np.unique(depths_mm.round(2), return_inverse=True)[1]]
    first, last = origins_mm[depths_mm.argmin()], origins_mm[depths_mm.argmax()]
    slice_step_mm = (last - first) / indices.max() if indices.any() else normal * step_mm
    if np.abs(first + np.outer(indices, slice_step_mm) - origins_mm).max() > step_mm / 4:
        raise mask_mismatch(part.name, "its frames lie neither on the scan's slices nor at even steps")
    shape = (indices.max() + 2, *planes[0].shape)
    limits.check_shape(*shape)
    volume = np.zeros(shape, np.uint8)
    for index, plane in zip(indices, planes, strict=True):
        volume[index] |= plane
    return volume, Grid.from_affine(np.column_stack([slice_step_mm, *steps_mm, first]), shape)


@contextmanager
def refusing_damage(origin: str) -> Iterator[None]:
    try:
        yield
    except Refusal:
        raise
    except Exception as error:  # pydicom has no one exception for a broken file, or for a missing attribute.
        raise Refusal(f"{origin} is damaged or incomplete ({error}); export it again.") from error
