"""Reads the answer to a STOW-RS request: the Store Instances Response Module of PS3.18 annex I, in JSON or XML."""

import json
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

FAILED, STORED, OTHER_FAILURES = "00081198", "00081199", "0008119A"
INSTANCE_UID, FAILURE_REASON = "00081155", "00081197"
CANNOT_UNDERSTAND = 0xC000


@dataclass(frozen=True)
class StowResponse:
    stored_uids: tuple[str, ...] = ()
    failure_reasons: tuple[int, ...] = ()
    """The status codes of all failures, whether or not they name an object."""


def read_stow_response(content: bytes) -> StowResponse:
    """Content that is not such a module gives an empty response. Servers label it unreliably, so only it decides."""
    try:
        parsed = _as_json_model(ElementTree.fromstring(content)) if _is_xml(content) else json.loads(content)
        modules = parsed if isinstance(parsed, list) else [parsed]
        stored = [item for module in modules for item in _values(module, STORED)]
        failed = [item for module in modules for tag in (FAILED, OTHER_FAILURES) for item in _values(module, tag)]
        return StowResponse(
            tuple(uid.strip(" \0") for item in stored for uid in _values(item, INSTANCE_UID)),
            tuple(int((_values(item, FAILURE_REASON) or [CANNOT_UNDERSTAND])[0]) for item in failed),
        )
    except (ValueError, TypeError, AttributeError, ElementTree.ParseError):
        return StowResponse()


def _is_xml(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")


def _values(dataset: dict[str, Any], tag: str) -> list[Any]:
    attribute = dataset.get(tag) or dataset.get(tag.lower()) or {}
    return list(attribute.get("Value") or ())


def _as_json_model(dataset: ElementTree.Element) -> dict[str, Any]:
    """Convert a data set from the Native DICOM Model (PS3.19) to the DICOM JSON Model (PS3.18 annex F)."""
    return {
        attribute.get("tag", ""): {
            "Value": [_as_json_model(item) for item in attribute.findall("{*}Item")]
            + [value.text for value in attribute.findall("{*}Value") if value.text]
        }
        for attribute in dataset.findall("{*}DicomAttribute")
    }
