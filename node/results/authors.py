"""Names, in a SEG and a report, the readers who corrected the outlines and the one who accepted them."""

import re
from collections.abc import Sequence

from pydicom import Dataset

from pleura.node.findings.record import CorrectedSegment
from pleura.node.results.provenance import ascii_text
from pleura.node.series.attributes import printable_text


def name_authors(seg: Dataset, sr: Dataset, corrections: Sequence[CorrectedSegment]) -> None:
    """The segments that no reader changed stay AUTOMATIC, so that nobody takes them for an expert's."""
    for segment in seg.SegmentSequence:
        if any(each.segment == segment.SegmentLabel for each in corrections):
            segment.SegmentAlgorithmType = "SEMIAUTOMATIC"
    if corrections and (latest := corrections[-1].author):
        seg.ContentCreatorName = _person_name(latest)
    if authors := dict.fromkeys(each.author for each in corrections if each.author):
        sr.AuthorObserverSequence = [_author(each) for each in authors]


def verify(sr: Dataset, reader: str, source: Dataset) -> None:
    """DICOM lets only a complete report be verified."""
    if sr.CompletionFlag == "COMPLETE":
        observer = Dataset()
        observer.VerifyingObserverName, observer.VerifyingObserverIdentificationCodeSequence = _person_name(reader), []
        observer.VerifyingOrganization = _plain(printable_text(source, "InstitutionName")) or "Unknown"
        observer.VerificationDateTime = f"{sr.ContentDate}{sr.ContentTime}"
        sr.VerificationFlag, sr.VerifyingObserverSequence = "VERIFIED", [observer]


def _author(name: str) -> Dataset:
    author = Dataset()
    author.ObserverType, author.PersonName, author.PersonIdentificationCodeSequence = "PSN", _person_name(name), []
    author.InstitutionName, author.InstitutionCodeSequence = "", []
    return author


def _person_name(name: str) -> str:
    """A user's name has no known parts. The caret marks it as a whole family name, and not as an obsolete form."""
    return f"{_plain(name)[:63]}^"


def _plain(text: str) -> str:
    return re.sub(r"[\\^=]", " ", ascii_text(text))[:64].strip()
