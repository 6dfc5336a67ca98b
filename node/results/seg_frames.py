"""The parts of a SEG that grow with the series, encoded directly.

A thousand frames make ten thousand nested data sets, which take seconds to build and write one by one. Here the
bytes that repeat are made once. A test holds the outcome equal to highdicom's.
"""

import struct
from collections.abc import Sequence
from io import BytesIO

import numpy as np
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.tag import Tag

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats
from pleura.node.series.stack import Frame


def decimals(values: Sequence[float] | Floats) -> list[str]:
    """Ten digits always fit a decimal string's 16 characters. Adding zero turns -0 into 0."""
    return [f"{round(value, 9) + 0.0:.10g}" for value in values]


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
    preserved = _text("SpatialLocationsPreserved", "YES")
    planes = []
    for frame, origin in zip(frames, origins_mm, strict=True):
        number = b"" if frame.number is None else _text("ReferencedFrameNumber", str(frame.number))
        source = _sequence("SourceImageSequence", _reference(frame) + number + preserved + purpose)
        position = _sequence("PlanePositionSequence", _text("ImagePositionPatient", "\\".join(decimals(origin))))
        planes.append((_sequence("DerivationImageSequence", source + derivation), position))

    items = []
    for segment in range(1, segment_count + 1):
        which = _sequence(
            "SegmentIdentificationSequence", _element("ReferencedSegmentNumber", struct.pack("<H", segment))
        )
        for plane, (source, position) in enumerate(planes, 1):
            content = _sequence(
                "FrameContentSequence", _element("DimensionIndexValues", struct.pack("<2I", segment, plane))
            )
            items.append(source + content + position + which)
    return _raw("PerFrameFunctionalGroupsSequence", items)


def source_references(frames: Sequence[Frame], series_uid: str) -> list[RawDataElement]:
    instances = list(dict.fromkeys(map(_reference, frames)))
    series = _sequence("ReferencedInstanceSequence", *instances) + _text("SeriesInstanceUID", series_uid)
    return [_raw("SourceImageSequence", instances), _raw("ReferencedSeriesSequence", [series])]


def _reference(frame: Frame) -> bytes:
    return _text("ReferencedSOPClassUID", frame.sop_class_uid) + _text(
        "ReferencedSOPInstanceUID", frame.sop_instance_uid
    )


def _code(keyword: str, code: Code) -> bytes:
    parts = {"CodeValue": code.value, "CodingSchemeDesignator": code.scheme_designator, "CodeMeaning": code.meaning}
    return _sequence(keyword, b"".join(_text(*part) for part in parts.items()))


# Explicit VR little endian, as in PS3.5 section 7. Callers join an item's elements in the order of their tags.


def _element(keyword: str, value: bytes) -> bytes:
    tag = Tag(keyword)
    vr = dictionary_VR(tag)
    return struct.pack("<2H2s2xI" if vr == "SQ" else "<2H2sH", tag.group, tag.element, vr.encode(), len(value)) + value


def _text(keyword: str, value: str) -> bytes:
    padding = "\0" if keyword.endswith("UID") else " "
    return _element(keyword, (value + padding * (len(value) % 2)).encode("ascii"))


def _items(items: Sequence[bytes]) -> bytes:
    return b"".join(struct.pack("<2HI", 0xFFFE, 0xE000, len(item)) + item for item in items)


def _sequence(keyword: str, *items: bytes) -> bytes:
    return _element(keyword, _items(items))


def _raw(keyword: str, items: Sequence[bytes]) -> RawDataElement:
    value = _items(items)
    return RawDataElement(Tag(keyword), "SQ", len(value), value, 0, is_implicit_VR=False, is_little_endian=True)
