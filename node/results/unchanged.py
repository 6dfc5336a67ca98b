"""Tells one of pleura's own objects, as a PACS may send it back, from a SEG of pleura's that someone has edited."""

import uuid
import zlib
from pathlib import Path

from pydicom import Dataset

from pleura.node.results.provenance import MAKER, is_own_result
from pleura.node.series.attributes import printable_text
from pleura.node.series.dicom_file import parse

PREFIX = f"{MAKER} checksum "
CHUNK_BYTES = 2**20


def checksum_comment(seg: Dataset, pixels_crc: int) -> str:
    """Return the SEG's Image Comments: a CRC-32 of its pixel data, continued over the names of its segments."""
    names = "\n".join(each.SegmentLabel for each in seg.SegmentSequence)
    return f"{PREFIX}{zlib.crc32(names.encode(), pixels_crc):08X}"


def is_unchanged_result(path: Path, header: Dataset) -> bool:
    """Judge a SEG by its checksum. If it lacks one, or an archive has compressed it, its UID has to decide."""
    if not is_own_result(header) or header.Modality != "SEG":
        return is_own_result(header)
    comment, (_, pixels) = printable_text(header, "ImageComments"), parse(path)
    if not comment.startswith(PREFIX) or pixels is None or pixels.length is None:
        return _is_derived_uid(printable_text(header, "SOPInstanceUID"))
    crc = 0
    with pixels.open() as stream:
        for start in range(0, pixels.length, CHUNK_BYTES):
            if not (chunk := stream.read(min(CHUNK_BYTES, pixels.length - start))):
                break
            crc = zlib.crc32(chunk, crc)
    return comment == checksum_comment(header, crc)


def _is_derived_uid(uid: str) -> bool:
    """Whether `derived_uid` can have made it. Other programs make UIDs under their own root, or from a random UUID."""
    number = uid.removeprefix("2.25.")
    return number.isdecimal() and int(number) < 2**128 and uuid.UUID(int=int(number)).version == 5
