"""The segmentation: binary, on exactly the source's grid, with a frame for every slice of every segment."""

import zlib
from collections.abc import Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import CTImageStorage

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Grid
from pleura.node.findings.descriptions import SEGMENTS, Colour, Finding
from pleura.node.findings.wording import RESEARCH_ONLY
from pleura.node.results.identity import blank_identity, stand_in
from pleura.node.results.provenance import MAKER, Provenance
from pleura.node.results.seg_frames import (
    decimals,
    image_orientation,
    packed_pixels,
    per_frame_groups,
    source_references,
)
from pleura.node.results.unchanged import checksum_comment
from pleura.node.series.stack import Stack


def build_seg(stack: Stack, labels: LabelMap, segments: Sequence[Label], provenance: Provenance) -> Dataset:
    """highdicom builds the object for one tiny empty image, and then the real frames take that one's place."""
    grid = stack.volume.grid
    seg = hd.seg.Segmentation(
        [_tiny_source(stack)],
        np.zeros((1, 8, 8), np.uint8),
        hd.seg.SegmentationTypeValues.BINARY,
        [describe(label, number, provenance) for number, label in enumerate(segments, 1)],
        omit_empty_frames=False,
        content_label="PLEURA",
        content_description=RESEARCH_ONLY,
        **provenance.attributes("seg"),
    )
    shared = seg.SharedFunctionalGroupsSequence[0]
    shared.PixelMeasuresSequence = _pixel_measures(grid)
    # With one segment, highdicom states these once for a plain 3D image. Every SEG here has the same form.
    shared.pop("SegmentIdentificationSequence", None)
    seg.pop("DimensionOrganizationType", None)

    # Planes run against DICOM's slice normal, as in highdicom, whichever way the stack does.
    order = np.argsort(grid.origins_mm @ np.cross(grid.row_step_mm, grid.column_step_mm)).tolist()
    frames = [stack.frames[index] for index in order]
    per_frame = per_frame_groups(frames, grid.origins_mm[order], len(segments))
    for element in (per_frame, *source_references(stack.frames, stack.series_uid)):
        seg[element.tag] = element
    seg.Rows, seg.Columns, seg.NumberOfFrames = grid.rows, grid.columns, len(segments) * len(frames)
    seg.add_new("PixelData", "OB", pixels := packed_pixels(labels, segments, order))
    seg.ImageComments = checksum_comment(seg, zlib.crc32(pixels.getbuffer()))
    return seg


def describe(label: Label, number: int, provenance: Provenance) -> hd.seg.SegmentDescription:
    segment = SEGMENTS[label]
    tracking_uid = provenance.tracking_uid(segment.name)
    description = describe_finding(segment.finding, segment.name, segment.rgb, number, provenance, tracking_uid)
    side = [hd.sr.CodedConcept.from_code(segment.laterality)]
    description.SegmentedPropertyTypeCodeSequence[0].SegmentedPropertyTypeModifierCodeSequence = side
    description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = side
    return description


def describe_finding(
    finding: Finding, name: str, rgb: Colour, number: int, provenance: Provenance, tracking_uid: str
) -> hd.seg.SegmentDescription:
    """Describe a segment without saying which side it is on."""
    return hd.seg.SegmentDescription(
        number,
        name,
        finding.category,
        finding.type,
        hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        hd.AlgorithmIdentificationSequence(
            f"{MAKER} {finding.task}", codes.DCM.ArtificialIntelligence, provenance.models[finding.task][:64]
        ),
        tracking_id=name,
        tracking_uid=tracking_uid,
        anatomic_regions=[finding.site],
        display_color=hd.color.CIELabColor.from_rgb(*rgb),
    )


def _tiny_source(stack: Stack) -> Dataset:
    grid = stack.volume.grid
    image = stand_in(stack.study_uid, stack.series_uid, CTImageStorage, stack.frames[0].sop_instance_uid)
    image.update(blank_identity())
    image.Modality, image.Rows, image.Columns = "CT", 8, 8
    image.FrameOfReferenceUID = stack.header.FrameOfReferenceUID
    image.ImageOrientationPatient = image_orientation(grid)
    image.ImagePositionPatient, image.PixelSpacing, image.SliceThickness = [0, 0, 0], [1, 1], 1
    if stack.header.get("LossyImageCompression") == "01":
        image.LossyImageCompression = "01"
    return image


def _pixel_measures(grid: Grid) -> list[Dataset]:
    """Use the slices' positions, because the source's SliceThickness and SpacingBetweenSlices are often wrong."""
    measures = Dataset()
    measures.PixelSpacing = decimals(grid.pixel_mm)
    steps_mm = np.diff(grid.depths_mm)
    even = np.allclose(steps_mm, steps_mm.mean(), rtol=0.01, atol=0.01)
    (measures.SliceThickness,) = decimals([steps_mm.mean() if even else np.median(steps_mm)])
    if even:
        measures.SpacingBetweenSlices = measures.SliceThickness
    return [measures]
