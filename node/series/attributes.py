"""Reads DICOM attributes from single-frame and multi-frame headers, without raising an error for a malformed value."""

import math
import re
import struct
from collections.abc import Iterator
from datetime import date
from functools import lru_cache
from typing import Any, Self

from pydicom import Dataset
from pydicom.datadict import keyword_dict
from pydicom.dataelem import RawDataElement, convert_raw_data_element

from pleura.node.printable import printable

_MAX_TEXT_BYTES, _MAX_TEXT_CHARACTERS = 2048, 256
_FUNCTIONAL_GROUPS = (
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
    "CTImageFrameTypeSequence",
    "CTReconstructionSequence",
    "MultienergyCTCharacteristicsSequence",
    "CardiacSynchronizationSequence",
    "RespiratorySynchronizationSequence",
    "FrameContentSequence",
    "PixelMeasuresSequence",
    "PixelValueTransformationSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
)


class Attributes:
    """The attributes of one image or frame, read from their raw bytes.

    pydicom's own conversion is not used, since it takes longer than parsing the file and raises on malformed values.
    """

    def __init__(self, elements: dict[int, Any]) -> None:
        self._elements = elements

    @classmethod
    def of(cls, header: Dataset) -> Self:
        """`header` must be freshly parsed: pydicom replaces an element's bytes when it is first used."""
        return cls(_elements(header))

    def frames(self, header: Dataset) -> Iterator["Attributes"]:
        """Yield each frame's attributes. A value in its functional groups overrides that of the image."""
        shared = dict(self._elements)
        for groups in header.get("SharedFunctionalGroupsSequence") or ():
            shared |= _flatten(groups)
        for groups in header.get("PerFrameFunctionalGroupsSequence") or [Dataset()]:
            yield Attributes(shared | _flatten(groups))

    def raw(self, keyword: str) -> bytes:
        value = getattr(self._elements.get(keyword_dict[keyword]), "value", None)
        return value if isinstance(value, bytes) else b""

    def text(self, keyword: str) -> str:
        """Read a code, UID, date or number, which no character set affects. An absent attribute gives ""."""
        return self.raw(keyword).decode("latin-1").strip("\0 ")

    def integer(self, keyword: str) -> int | None:
        """Read a binary integer, such as Rows, as unsigned."""
        if not (value := self.raw(keyword)):
            return None
        return int.from_bytes(value, "little" if self._elements[keyword_dict[keyword]].is_little_endian else "big")

    def double(self, keyword: str) -> float | None:
        """Read one binary number of eight bytes."""
        if len(value := self.raw(keyword)) != 8:
            return None
        return float(struct.unpack("<d" if self._elements[keyword_dict[keyword]].is_little_endian else ">d", value)[0])

    def items(self, keyword: str) -> list["Attributes"]:
        """Read the items of a sequence. An absent or malformed one gives []."""
        if (element := self._elements.get(keyword_dict[keyword])) is None:
            return []
        try:
            sequence = convert_raw_data_element(element) if isinstance(element, RawDataElement) else element
            return [Attributes.of(item) for item in sequence.value]
        except Exception:  # pydicom has no single exception for a malformed value.
            return []

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Read decimal strings written with a point or a comma. An absent or malformed attribute gives ()."""
        try:
            values = tuple(float(value) for value in self.text(keyword).replace(",", ".").split("\\"))
        except ValueError:
            return ()
        return values if all(map(math.isfinite, values)) else ()

    def number(self, keyword: str, default: float) -> float:
        return next(iter(self.numbers(keyword)), default)


def printable_text(header: Dataset, keyword: str) -> str:
    """Decode an attribute into short text that is safe to store and to print. It is empty if absent or malformed."""
    element = header.get_item(keyword_dict[keyword], keep_deferred=True)
    if not isinstance(element, RawDataElement):
        return _printable(getattr(element, "value", None))
    encodings = header.original_character_set
    element = element._replace(value=(element.value or b"")[:_MAX_TEXT_BYTES], value_tell=0)
    return _converted(element, (encodings,) if isinstance(encodings, str) else tuple(encodings))


@lru_cache(1024)  # The images of a series share most values, and converting them all would be half of indexing.
def _converted(element: RawDataElement, encodings: tuple[str, ...]) -> str:
    try:
        return _printable(convert_raw_data_element(element, encoding=list(encodings)).value)
    except Exception:  # pydicom has no single exception for a malformed value.
        return ""


def _printable(value: object) -> str:
    text = "" if value is None else str(value)[:_MAX_TEXT_CHARACTERS]
    return printable(text).strip()


def parse_date(value: object) -> date | None:
    """Parse a DICOM date, including old forms such as 1999.12.31. Anything else gives None."""
    match = re.fullmatch(r"([12]\d{3})[./-]?(\d\d)[./-]?(\d\d)", str(value).strip())
    try:
        return date(*map(int, match.groups())) if match else None
    except ValueError:
        return None


def iso_study_time(study_date: str, study_time: str) -> dict[str, str | None]:
    """Rewrite DICOM's date and time as YYYY-MM-DD and HH:MM:SS. Anonymisers write midnight for a time they remove."""
    day = parse_date(study_date)
    clock = re.fullmatch(r"([01]\d|2[0-3])(?::?([0-5]\d)(?::?([0-5]\d)(?:\.\d*)?)?)?", study_time.strip(), re.ASCII)
    time = ":".join(clock.groups("00")) if clock else None
    return {"study_date": day.isoformat() if day else None, "study_time": None if time == "00:00:00" else time}


def _elements(dataset: Dataset) -> dict[int, Any]:
    return {int(tag): element for tag, element in dataset.items()}


def _flatten(groups: Dataset) -> dict[int, Any]:
    present, flat = _elements(groups), {}
    for keyword in _FUNCTIONAL_GROUPS:
        if keyword_dict[keyword] in present:
            for item in groups[keyword].value:
                flat.update(_elements(item))
    return flat
