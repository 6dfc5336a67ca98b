"""Reads an association request (PS3.8 section 9.3.2), chooses the transfer syntaxes, and encodes the acceptance.

Only the parts that the answer depends on are read, so that a fault in any other keeps no sender out. pynetdicom's
decoder refuses a whole request for an item that it does not know, or for a version name that is too long.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from pydicom.uid import ImplicitVRLittleEndian

from pleura.node.connections import IMPLEMENTATION_UID, IMPLEMENTATION_VERSION, STORAGE_COMMITMENT
from pleura.node.series.encodings import LOSSLESS_TRANSFER_SYNTAXES

APPLICATION_CONTEXT = "1.2.840.10008.3.1.1.1"
MAX_PDU_BYTES = 2**20
"""The maximum PDU length that pleura announces. It is enforced only for association requests, as data is streamed."""

Supported = Mapping[str, Collection[str]]
"""The transfer syntaxes that are accepted for each SOP class."""

_FIXED_FIELDS = struct.Struct(">H2x16s16s32x")  # Protocol version, called and calling AE title.
_ITEM_HEADER = struct.Struct(">BxH")  # Type and length.
_APPLICATION_CONTEXT, _PROPOSED_CONTEXT, _ANSWERED_CONTEXT = 0x10, 0x20, 0x21
_ABSTRACT_SYNTAX, _TRANSFER_SYNTAX = 0x30, 0x40
_USER_INFORMATION, _MAXIMUM_LENGTH, _IMPLEMENTATION_UID, _IMPLEMENTATION_VERSION = 0x50, 0x51, 0x52, 0x55
_ROLE_SELECTION = 0x54
_COMMITMENT_ROLES = len(STORAGE_COMMITMENT).to_bytes(2) + STORAGE_COMMITMENT.encode() + bytes([0, 1])
"""The roles of an archive that calls to report on a commitment: not the SCU, but the SCP."""
_ACCEPTED, _UNKNOWN_SOP_CLASS, _NO_TRANSFER_SYNTAX = 0, 3, 4


@dataclass(frozen=True)
class Negotiation:
    calling_ae_title: str
    speaks_version_1: bool
    peer_pdu_bytes: int
    transfer_syntaxes: Mapping[int, str]
    """The transfer syntax of each accepted presentation context, by context ID."""
    acceptance: bytes
    """The content of the A-ASSOCIATE-AC PDU to send."""


def negotiate(request: bytes, supported: Supported) -> Negotiation:
    """Negotiate the content of an A-ASSOCIATE-RQ PDU. Raises ValueError if it proposes no presentation context.

    Role selection counts only for Storage Commitment. Other options are ignored, so their defaults apply.
    """
    items = _items(request[_FIXED_FIELDS.size :])
    answers = {each[0]: _choose(_items(each[4:]), supported) for each in items[_PROPOSED_CONTEXT] if each}
    if not answers:
        raise ValueError("no presentation context is proposed")
    version, called, calling = _FIXED_FIELDS.unpack_from(request)
    user_information = _items(b"".join(items[_USER_INFORMATION]))
    lengths = user_information[_MAXIMUM_LENGTH]
    reports_commitment = STORAGE_COMMITMENT in supported and any(
        _text(each[2:-2]) == STORAGE_COMMITMENT and each[-1] for each in user_information[_ROLE_SELECTION]
    )
    return Negotiation(
        _text(calling),
        bool(version & 1),
        (int.from_bytes(lengths[0]) if lengths else 0) or MAX_PDU_BYTES,
        {context_id: syntax for context_id, (result, syntax) in answers.items() if result == _ACCEPTED},
        _FIXED_FIELDS.pack(1, called, calling) + _accepting_items(answers, reports_commitment),
    )


def _choose(proposal: Mapping[int, Sequence[bytes]], supported: Supported) -> tuple[int, str]:
    """Return the result for one context, and its transfer syntax, which means nothing unless it is accepted.

    The sender's order decides, since many list a file's own syntax first and can't convert it to the others. A lossy
    syntax is taken only if no lossless one is offered.
    """
    known = supported.get(_text(b"".join(proposal[_ABSTRACT_SYNTAX])))
    if known is None:
        return _UNKNOWN_SOP_CLASS, ImplicitVRLittleEndian
    usable = [syntax for syntax in map(_text, proposal[_TRANSFER_SYNTAX]) if syntax in known]
    if not usable:
        return _NO_TRANSFER_SYNTAX, ImplicitVRLittleEndian
    return _ACCEPTED, next((syntax for syntax in usable if syntax in LOSSLESS_TRANSFER_SYNTAXES), usable[0])


def _accepting_items(answers: Mapping[int, tuple[int, str]], reports_commitment: bool) -> bytes:
    contexts = b"".join(
        _item(_ANSWERED_CONTEXT, bytes([context_id, 0, result, 0]) + _item(_TRANSFER_SYNTAX, syntax.encode()))
        for context_id, (result, syntax) in answers.items()
    )
    user_information = (
        _item(_MAXIMUM_LENGTH, MAX_PDU_BYTES.to_bytes(4))
        + _item(_IMPLEMENTATION_UID, IMPLEMENTATION_UID.encode())
        + (_item(_ROLE_SELECTION, _COMMITMENT_ROLES) if reports_commitment else b"")
        + _item(_IMPLEMENTATION_VERSION, IMPLEMENTATION_VERSION.encode())
    )
    return (
        _item(_APPLICATION_CONTEXT, APPLICATION_CONTEXT.encode())
        + contexts
        + _item(_USER_INFORMATION, user_information)
    )


def _items(content: bytes) -> defaultdict[int, list[bytes]]:
    """Split a list of items, and group their contents by type. An item that is cut short ends the list."""
    items, end = defaultdict[int, list[bytes]](list), 0
    while (start := end + _ITEM_HEADER.size) <= len(content):
        kind, length = _ITEM_HEADER.unpack_from(content, end)
        if (end := start + length) <= len(content):
            items[kind].append(content[start:end])
    return items


def _item(kind: int, content: bytes) -> bytes:
    return _ITEM_HEADER.pack(kind, len(content)) + content


def _text(value: bytes) -> str:
    """Read a UID or an AE title, whether it is padded with spaces or ends at a null. The text is safe to log."""
    return re.sub(rb"[^ -~]", b"?", value.lstrip(b"\0 ").partition(b"\0")[0]).decode().rstrip()
