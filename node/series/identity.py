"""Decides which study and series an image belongs to, also where anonymising has broken its UIDs.

`pleura segment` and the node both group images by this rule. The node stores hashes of the keys, so the key of an
image with valid UIDs must never change.
"""

import re
from dataclasses import dataclass, field
from typing import Self

from pydicom import Dataset

from pleura.node.series.attributes import Attributes, printable_text

_STUDY_DETAILS = ("IssuerOfPatientID", "PatientBirthDate", "PatientSex", "StudyDate", "AccessionNumber")


def is_uid(text: str) -> bool:
    """Whether `text` can be used as a UID. Leading zeros and over 64 characters pass, since archives accept them."""
    return re.fullmatch(r"[0-9]+(\.[0-9]+)+", text) is not None


def normalise_name(text: str) -> str:
    """Drop the case, spaces and separators from a patient's name or ID, since a PACS may change those."""
    return re.sub(r"[\s^,=]", "", text).casefold()


def is_placeholder(text: str) -> bool:
    """Whether a patient's name or ID is one that many patients may share, such as "Anonymous"."""
    return re.fullmatch(r"0*|x+|anon.*|unknown.*|none|n/?a|noname|patient|test", normalise_name(text)) is not None


def _is_unique(text: str) -> bool:
    """Whether `text` identifies one thing: a UID does, and so does a UUID or a hash, but "0" does not."""
    return is_uid(text) or len(text) >= 16


@dataclass(frozen=True, slots=True)
class SeriesIdentity:
    """Identifies a series. Two of these are equal when their images belong to one series of one patient."""

    uid: str
    study_uid: str
    number: str = field(compare=False)
    description: str = field(compare=False)
    study: tuple[str, ...] = field(repr=False)
    """The study's key, which all series of one study of one patient share."""
    fallback: tuple[str, ...] | None = field(repr=False)
    """The origin, number and description, which identify the series when its UID is not unique. Otherwise None."""

    @classmethod
    def of(cls, header: Dataset, attributes: Attributes, origin: str) -> Self:
        """`origin` says where the file came from, such as its folder. It only counts when the UIDs are not unique."""
        uid, study_uid = attributes.text("SeriesInstanceUID"), attributes.text("StudyInstanceUID")
        number, description = attributes.text("SeriesNumber"), printable_text(header, "SeriesDescription")
        study = [study_uid, *(normalise_name(printable_text(header, key)) for key in ("PatientID", "PatientName"))]
        if not _is_unique(study_uid):
            # The same anonymiser may have given every patient one name, so use whatever else differs.
            study += map(attributes.text, _STUDY_DETAILS)
            study.append(uid if _is_unique(uid) else origin)
        fallback = None if _is_unique(uid) else (origin, number, description)
        return cls(uid, study_uid, number, description, tuple(study), fallback)

    def __str__(self) -> str:
        """Name the series for a message. The description is left out, since it is free text and messages are logged."""
        return f"series {self.number}" if re.fullmatch(r"-?[0-9]{1,12}", self.number) else "an unnumbered series"
