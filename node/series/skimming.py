"""The header of an ordinary CT file, found five times as fast as pydicom finds it.

pydicom builds every sequence of undefined length as it reads, though pleura looks into hardly any. Here they are
stepped over, and stay raw like all other elements, for pydicom to convert if they are ever used. A test holds the
outcome equal to pydicom's.
"""

import struct
from dataclasses import dataclass
from functools import lru_cache

from pydicom import Dataset, FileMetaDataset
from pydicom.charset import convert_encodings
from pydicom.dataelem import RawDataElement, empty_value_for_VR
from pydicom.tag import BaseTag
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian, ExplicitVRBigEndian, ImplicitVRLittleEndian
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR
from pydicom.values import convert_string

PIXEL_DATA = 0x7FE00010
UNDEFINED_LENGTH = 0xFFFFFFFF

_TRANSFER_SYNTAX, _AFTER_META, _CHARACTER_SET = 0x00020010, 0x00030000, 0x00080005
_ITEM, _SEQUENCE_END = 0xFFFEE000, 0xFFFEE0DD
_VRS = {vr.encode(): (vr.value, vr in EXPLICIT_VR_LENGTH_32) for vr in STANDARD_VR}
_EXPLICIT, _IMPLICIT, _LENGTH = struct.Struct("<2H2sH"), struct.Struct("<2HI"), struct.Struct("<I")

Elements = dict[BaseTag, RawDataElement]


@dataclass(frozen=True, slots=True)
class Skimmed:
    header: Dataset
    transfer_syntax: UID
    pixels_offset: int
    pixels_length: int


def skim(start: bytes) -> Skimmed | None:
    """None unless `start` is a well-formed, little-endian file as far as its pixel data."""
    if start[128:132] != b"DICM":
        return None
    try:
        meta, at = _elements(start, 132, _AFTER_META, implicit=False)
        syntax = UID(_value(meta, _TRANSFER_SYNTAX).decode().rstrip("\0 "))
        implicit = syntax == ImplicitVRLittleEndian
        is_mislabelled = implicit == (start[at + 4 : at + 6] in _VRS)
        if not syntax or syntax in (ExplicitVRBigEndian, DeflatedExplicitVRLittleEndian) or is_mislabelled:
            return None
        elements, at = _elements(start, at, PIXEL_DATA, implicit)
        tag, _, length, at = _introduction(start, at, implicit)
        encodings = _encodings(_value(elements, _CHARACTER_SET))
    except (struct.error, LookupError, ValueError):
        return None
    if tag != PIXEL_DATA:
        return None
    header = Dataset(elements)  # type: ignore[arg-type]
    header.set_original_encoding(implicit, True, encodings)
    header.file_meta = FileMetaDataset(meta)  # type: ignore[arg-type]
    return Skimmed(header, syntax, at, length)


def _elements(data: bytes, at: int, stop_tag: int, implicit: bool) -> tuple[Elements, int]:
    """Those from `at` on whose tags are below `stop_tag`, and the offset of the next."""
    elements: Elements = {}
    last_tag = 0x0001FFFF
    while True:
        group, number, _ = _IMPLICIT.unpack_from(data, at)
        if group << 16 | number >= stop_tag:
            return elements, at
        tag, vr, length, start = _introduction(data, at, implicit)
        if tag <= last_tag:
            raise ValueError("the tags are out of order")
        last_tag = tag
        if length != UNDEFINED_LENGTH:
            at = start + length
        elif vr == "SQ" or implicit:
            at = _after_sequence(data, start, implicit)
            vr, length = "SQ", at - start - _IMPLICIT.size
        else:
            raise ValueError("only a sequence has an undefined length")
        value = data[start : start + length] if length else empty_value_for_VR(vr, raw=True)
        key = BaseTag(tag)
        elements[key] = RawDataElement(key, vr, length, value, start, implicit, True)  # type: ignore[arg-type]


def _introduction(data: bytes, at: int, implicit: bool) -> tuple[int, str | None, int, int]:
    """An element's tag, VR and length, and the offset of its value."""
    group, number, code, length = _EXPLICIT.unpack_from(data, at)
    if implicit or group == 0xFFFE:
        return group << 16 | number, None, _LENGTH.unpack_from(data, at + 4)[0], at + 8
    vr, is_long = _VRS[code]
    if is_long:
        return group << 16 | number, vr, _LENGTH.unpack_from(data, at + 8)[0], at + 12
    return group << 16 | number, vr, length, at + 8


def _after_sequence(data: bytes, at: int, implicit: bool) -> int:
    """The offset past the delimiter of a sequence whose items start at `at`."""
    depth = 1
    while depth:
        tag, _, length, at = _introduction(data, at, implicit)
        if tag == _SEQUENCE_END:
            depth -= 1
        elif length != UNDEFINED_LENGTH:
            at += length
        elif tag != _ITEM:
            depth += 1
    return at


def _value(elements: Elements, tag: int) -> bytes:
    element = elements.get(BaseTag(tag))
    return (element.value if element else None) or b""


@lru_cache(16)
def _encodings(character_set: bytes) -> list[str]:
    return convert_encodings(convert_string(character_set, True))
