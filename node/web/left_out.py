"""Decides which uploaded files are left out, and says what each is and what to do about it."""

import re
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from pleura.node.refusal import Refusal
from pleura.node.results.unchanged import is_unchanged_result
from pleura.node.series.attributes import printable_text
from pleura.node.series.dicom_file import is_dicom, parse
from pleura.node.series.encodings import SOP_CLASSES
from pleura.node.series.identity import is_uid
from pleura.node.series.zip_reader import is_zip, open_zip


@dataclass(frozen=True)
class Cause:
    """Why a file is left out."""

    reason: str
    """What the file is. It completes "The file is"."""
    advice: str
    may_hold_images: bool = False


NOT_DICOM = Cause("not DICOM", "If it should be an image, export the study from the PACS again, as DICOM.")
DOCUMENT = Cause("a document", "The node needs only the study's DICOM images.")
EMPTY = Cause("empty", "Copy or export it again.", True)
DAMAGED = Cause("a DICOM file that is damaged or cut short", "Copy or export it again, and then send it.", True)
INNER_ZIP = Cause("a zip inside a zip", "Unpack the outer zip, and send its folder.", True)
CD_INDEX = Cause("the index of a CD", "The node needs only the CD's images.")
OWN_RESULT = Cause("a result of pleura's own", "To correct a result, change its SEG in a viewer and send that.")
VOLUME = Cause("a NIfTI or NRRD volume", "The node takes only DICOM; measure it with `pleura segment`.", True)
ARCHIVE = Cause("an archive other than a zip", "Unpack it, and send its folder.", True)
_SIGNATURES = {
    rb"%PDF-": Cause("a PDF", DOCUMENT.advice),
    rb"NRRD|.{344}n[+i]1\0|.{4}n[+i]2\0": VOLUME,
    rb".{257}ustar|7z\xbc\xaf|Rar!|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd": ARCHIVE,
    rb"\xff\xd8\xff|\x89PNG|GIF8|II\*\0|MM\0\*": Cause("a picture", "The node needs the CT slices as DICOM."),
}
_GZIP = b"\x1f\x8b"
_OFFICE_MEMBERS = {"word/document.xml", "xl/workbook.xml", "ppt/presentation.xml", "META-INF/manifest.xml"}
_START_BYTES = 4096


def header_or_cause(path: Path) -> Dataset | Cause:
    """Return the header of a DICOM file that can join a job, or else why the file is left out."""
    if is_dicom(path):
        return _examine_dicom(path)
    if is_zip(path):
        return DOCUMENT if is_office_document(path) else INNER_ZIP
    with path.open("rb") as file:
        start = file.read(_START_BYTES)
    if start.startswith(_GZIP):
        return VOLUME if _by_signature(_inflated(start)) is VOLUME else ARCHIVE
    return _by_signature(start)


def is_office_document(path: Path) -> bool:
    with suppress(Refusal), open_zip(path) as archive:
        return any(member.filename in _OFFICE_MEMBERS for member in archive.members)
    return False


def _examine_dicom(path: Path) -> Dataset | Cause:
    """A file that ends inside its header would open a job of its own, which no later upload could complete."""
    try:
        header, pixels = parse(path)
    except Refusal:
        return DAMAGED
    if "DirectoryRecordSequence" in header:
        return CD_INDEX
    is_ct = printable_text(header, "SOPClassUID") in SOP_CLASSES
    if not pixels and (is_ct or not is_uid(printable_text(header, "SeriesInstanceUID"))):
        return DAMAGED
    with suppress(Exception):  # pydicom has no single exception for a malformed value. The file's job will report it.
        if is_unchanged_result(path, header):
            return OWN_RESULT
    return header


def _by_signature(start: bytes) -> Cause:
    known = (cause for signature, cause in _SIGNATURES.items() if re.match(signature, start, re.DOTALL))
    return next(known, NOT_DICOM if start else EMPTY)


def _inflated(start: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(wbits=zlib.MAX_WBITS | 16).decompress(start, _START_BYTES)
    return b""
