"""The parts of a SEG that grow with the series, encoded directly.

A thousand frames make ten thousand nested data sets, which take seconds to build and write one by one. Here the
bytes that repeat are made once. A test holds the outcome equal to highdicom's.
"""

import struct
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from pydicom.dataelem import RawDataElement
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Grid
from pleura.node.results.elements import element, raw_sequence, reference, sequence, text
from pleura.node.series.stack import Frame


def decimals(values: Sequence[float] | Floats) -> list[str]:
    """Ten digits always fit a decimal string's 16 characters. Adding zero turns -0 into 0."""
    return [f"{round(value, 9) + 0.0:.10g}" for value in np.asarray(values, float).tolist()]


def image_orientation(grid: Grid) -> list[str]:
    row_mm, column_mm = grid.pixel_mm
    return decimals([*grid.column_step_mm / column_mm, *grid.row_step_mm / row_mm])


def packed_pixels(labels: LabelMap, segments: Sequence[Label], order: Sequence[int]) -> BytesIO:
    """One bit a pixel, with no padding between frames. Eight frames always end on a whole byte."""
    frames = [(label, index) for label in segments for index in order]
    packed = BytesIO()
    batch = np.empty((8, *labels.shape[1:]), bool)
    for start in range(0, len(frames), len(batch)):
        chosen = frames[start : start + len(batch)]
        for plane, (label, index) in zip(batch, chosen, strict=False):
            np.equal(labels[index], label.value, out=plane)
        packed.write(np.packbits(batch[: len(chosen)], bitorder="little").data)
    packed.write(bytes(packed.tell() % 2))
    packed.seek(0)
    return packed


def per_frame_groups(frames: Sequence[Frame], origins_mm: Floats, segment_count: int) -> RawDataElement:
    """`frames` and `origins_mm` are in the order of the SEG's planes."""
    purpose = _code("PurposeOfReferenceCodeSequence", codes.cid7202.SourceImageForImageProcessingOperation)
    derivation = _code("DerivationCodeSequence", codes.cid7203.SegmentationImageDerivation)
    preserved = text("SpatialLocationsPreserved", "YES")
    planes = []
    for frame, origin in zip(frames, origins_mm, strict=True):
        number = b"" if frame.number is None else text("ReferencedFrameNumber", str(frame.number))
        source = sequence("SourceImageSequence", _reference(frame) + number + preserved + purpose)
        position = sequence("PlanePositionSequence", text("ImagePositionPatient", "\\".join(decimals(origin))))
        planes.append((sequence("DerivationImageSequence", source + derivation), position))

    items = []
    for segment in range(1, segment_count + 1):
        which = sequence(
            "SegmentIdentificationSequence", element("ReferencedSegmentNumber", struct.pack("<H", segment))
        )
        for plane, (source, position) in enumerate(planes, 1):
            content = sequence(
                "FrameContentSequence", element("DimensionIndexValues", struct.pack("<2I", segment, plane))
            )
            items.append(source + content + position + which)
    return raw_sequence("PerFrameFunctionalGroupsSequence", items)


def source_references(frames: Sequence[Frame], series_uid: str) -> list[RawDataElement]:
    instances = instance_references(frames)
    series = sequence("ReferencedInstanceSequence", *instances) + text("SeriesInstanceUID", series_uid)
    return [raw_sequence("SourceImageSequence", instances), raw_sequence("ReferencedSeriesSequence", [series])]


def instance_references(frames: Sequence[Frame]) -> list[bytes]:
    return list(dict.fromkeys(map(_reference, frames)))


def _reference(frame: Frame) -> bytes:
    return reference(frame.sop_class_uid, frame.sop_instance_uid)


def _code(keyword: str, code: Code) -> bytes:
    parts = {"CodeValue": code.value, "CodingSchemeDesignator": code.scheme_designator, "CodeMeaning": code.meaning}
    return sequence(keyword, b"".join(text(*part) for part in parts.items()))
