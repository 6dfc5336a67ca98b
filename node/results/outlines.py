"""A series of the source's slices with the outlines burnt in, for viewers that draw no SEG."""

from collections.abc import Iterator

import numpy as np
from PIL import Image
from pydicom import Dataset

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Floats, Grid
from pleura.node.findings import Findings, wording
from pleura.node.findings.descriptions import SEGMENTS, Colour
from pleura.node.findings.possible_effusion import PLACE_RADIUS_MM
from pleura.node.results.capture import secondary_capture
from pleura.node.results.orientation import letters
from pleura.node.results.page import WHITE, YELLOW, Canvas
from pleura.node.results.painting import paint, ring_doubt
from pleura.node.results.provenance import MAKER, Provenance
from pleura.node.results.seg_frames import decimals, image_orientation
from pleura.node.series.stack import Frame, Stack

STEP_MM = 5.0
LONGER_SIDE = 512
"""The pixels along the longer side of a slice, whatever the source's matrix."""
TEXT_SIZE, LEADING = 13, 18


def build_outlines(stack: Stack, labels: LabelMap, findings: Findings, provenance: Provenance) -> Iterator[Dataset]:
    """Yield the images in the order of the source's numbers. Save each at once, since one data set is used for all."""
    grid = stack.volume.grid
    field_mm = np.multiply(grid.pixel_mm, (grid.rows, grid.columns))
    pixel_mm = field_mm.max() / LONGER_SIDE
    rows, columns = np.maximum((field_mm / pixel_mm).round().astype(int), 1).tolist()
    per_pixel = np.divide((grid.rows, grid.columns), (rows, columns))
    above = LEADING * (2 + len(_legend(findings)) + bool(_doubts_mm(findings)))  # The text must hide no anatomy.

    image = secondary_capture(Image.new("RGB", (columns, above + rows)), stack.study_uid, provenance, "outlines")
    image.BurnedInAnnotation = "NO"
    image.FrameOfReferenceUID, image.PositionReferenceIndicator = stack.header.FrameOfReferenceUID, None
    image.PatientOrientation = [letters(grid.column_step_mm), letters(grid.row_step_mm)]
    image.ImageOrientationPatient, image.PixelSpacing = image_orientation(grid), decimals(per_pixel * grid.pixel_mm)
    indices = sorted(_slices_through_chest(grid, findings), key=lambda index: stack.frames[index].shown_as or ("", 0))
    for number, index in enumerate(indices, 1):
        masks = {label: labels[index] == label.value for label in findings.reported_labels}
        picture = paint(stack.volume.hu[index], masks, (columns, rows), pixel_mm)
        legend = _legend(findings)
        for at_mm in _doubts_mm(findings):
            if abs(at_mm @ grid.normal - grid.depths_mm[index]) <= PLACE_RADIUS_MM / 2:
                y, x = ((at_mm - grid.origins_mm[index]) @ grid.to_pixels + 0.5) / per_pixel
                ring_doubt(picture, x, y, pixel_mm)
                legend["Ringed: doubtful, not counted"] = YELLOW
        canvas = Canvas(picture.crop((0, -above, columns, rows)))
        _annotate(canvas, stack.frames[index], legend)

        image.PixelData = canvas.image.tobytes()
        image.SOPInstanceUID = provenance.uid(f"outlines {number}")
        image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
        image.InstanceNumber, image.SourceImageSequence = number, [_source_image(stack.frames[index])]
        image.ImagePositionPatient = decimals(grid.positions_mm(index, *(per_pixel - 1) / 2 - per_pixel * (above, 0)))
        (image.SliceThickness,) = decimals([grid.extents_mm[index]])
        yield image


def _slices_through_chest(grid: Grid, findings: Findings) -> list[int]:
    """Choose about every `STEP_MM` a slice, at even steps where the source has them, to just beyond each end."""
    points_mm = [findings.regions[label].positions_mm for label in findings.reported_labels]
    depths_mm = np.vstack([*points_mm, *_doubts_mm(findings)]) @ grid.normal
    source_step_mm = np.median(np.diff(grid.depths_mm))
    step_mm = source_step_mm * max(round(STEP_MM / source_step_mm), 1)
    start_mm = grid.depths_mm[np.abs(grid.depths_mm - depths_mm.min()).argmin()] - step_mm
    wanted_mm = np.arange(start_mm, depths_mm.max() + 1.5 * step_mm, step_mm)
    nearest = np.interp(wanted_mm, grid.depths_mm, np.arange(len(grid.depths_mm))).round().astype(int)
    is_scanned = np.abs(wanted_mm - wanted_mm.clip(*grid.depths_mm[[0, -1]])) < source_step_mm / 2
    return np.unique(nearest[is_scanned]).tolist()


def _doubts_mm(findings: Findings) -> list[Floats]:
    return [np.array(at_mm) for found in findings.sides.values() if (at_mm := found.possible_effusion_at_mm)]


def _legend(findings: Findings) -> dict[str, Colour]:
    segments = (SEGMENTS[label] for label in findings.reported_labels)
    return {
        f"{each.name} {wording.volume(each.finding, findings.sides[each.side])}": each.rgb
        for each in segments
        if each.finding.is_abnormal
    }


def _annotate(canvas: Canvas, frame: Frame, legend: dict[str, Colour]) -> None:
    """Write in the middle of the band above the slice, since viewers write in the corners."""
    source = "; source {} {}".format(*frame.shown_as) if frame.shown_as else ""
    for row, (words, colour) in enumerate({f"{MAKER}, research use only{source}": WHITE, **legend}.items()):
        canvas.mark(canvas.image.width / 2, LEADING * (row + 1), words, TEXT_SIZE, colour)


def _source_image(frame: Frame) -> Dataset:
    item = Dataset()
    item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = frame.sop_class_uid, frame.sop_instance_uid
    if frame.number:
        item.ReferencedFrameNumber = frame.number
    return item
