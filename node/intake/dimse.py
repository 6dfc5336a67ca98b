"""Assembles an association's fragments into DIMSE requests (PS3.7), and sends the responses.

A response is packed by hand, since building a pydicom `Dataset` would take as long as all the rest of a C-STORE.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import chain

from pydicom import Dataset
from pydicom.filereader import data_element_generator, read_dataset
from pydicom.uid import UID

from pleura.node.connections import IMPLEMENTATION_UID
from pleura.node.intake.association import Association, AssociationError, Fragment

C_STORE, C_ECHO, N_EVENT_REPORT = 0x0001, 0x0030, 0x0100
MAX_COMMAND_BYTES, MAX_DECODED_BYTES = 2**16, 2**20

_C_CANCEL, _IS_RESPONSE, _NO_DATA_SET = 0x0FFF, 0x8000, 0x0101
# Elements of group 0000.
_GROUP_LENGTH, _SOP_CLASS, _SOP_INSTANCE = 0x0000, 0x0002, 0x1000
_OPERATION, _MESSAGE_ID, _RESPONDS_TO, _DATA_SET_TYPE = 0x0100, 0x0110, 0x0120, 0x0800
_STATUS, _ERROR_COMMENT = 0x0900, 0x0902
_MAX_UID_BYTES = 1024


@dataclass(frozen=True)
class Request:
    association: Association
    context_id: int
    operation: int
    message_id: int
    sop_class_uid: bytes
    sop_instance_uid: bytes
    data_set: Iterator[bytes] | None
    """The data set's bytes, read from the socket as they are iterated. None if the request has no data set."""

    def file_header(self) -> bytes:
        """Return the preamble and file meta information that turn the data set into a DICOM file."""
        uids = {
            0x0002: self.sop_class_uid,
            0x0003: self.sop_instance_uid,
            0x0010: _even(self.association.negotiation.transfer_syntaxes[self.context_id].encode()),
            0x0012: _even(IMPLEMENTATION_UID.encode()),
        }
        meta = struct.pack("<HH2sxxL2s", 2, 0x0001, b"OB", 2, b"\0\1")
        meta += b"".join(struct.pack("<HH2sH", 2, element, b"UI", len(uid)) + uid for element, uid in uids.items())
        return bytes(128) + b"DICM" + struct.pack("<HH2sHL", 2, 0x0000, b"UL", 4, len(meta)) + meta

    def decoded(self) -> Dataset:
        """Read a small, uncompressed data set into memory. pydicom parses each value only when it is used."""
        content = bytearray()
        for piece in self.data_set or ():
            content += piece
            if len(content) > MAX_DECODED_BYTES:
                raise AssociationError("a data set is too long")
        syntax = UID(self.association.negotiation.transfer_syntaxes[self.context_id])
        return read_dataset(BytesIO(content), syntax.is_implicit_VR, is_little_endian=True)

    def respond(self, status: int, comment: str = "") -> None:
        """Send the response, after reading and discarding what is left of the data set."""
        for _ in self.data_set or ():
            pass
        if self.operation == _C_CANCEL:
            return
        values = {
            _SOP_CLASS: self.sop_class_uid,
            _OPERATION: struct.pack("<H", self.operation | _IS_RESPONSE),
            _RESPONDS_TO: struct.pack("<H", self.message_id),
            _DATA_SET_TYPE: struct.pack("<H", _NO_DATA_SET),
            _STATUS: struct.pack("<H", status),
            _ERROR_COMMENT: _even(comment.encode("ascii", "replace")[:64], b" "),
            _SOP_INSTANCE: self.sop_instance_uid,
        }
        command = b"".join(_element(element, value) for element, value in values.items() if value)
        length = _element(_GROUP_LENGTH, struct.pack("<L", len(command)))
        self.association.send_command(self.context_id, length + command)


def requests(association: Association) -> Iterator[Request]:
    """Yield each request until the sender asks for release. The caller must respond to one before taking the next."""
    fragments = association.fragments()
    for first in fragments:
        command = bytearray()
        for piece in _joined(chain([first], fragments), first.context_id, is_command=True):
            command += piece
            if len(command) > MAX_COMMAND_BYTES:
                raise AssociationError("a command is too long")
        data_set = _joined(fragments, first.context_id, is_command=False)
        yield _request(association, first.context_id, command, data_set)


def _joined(fragments: Iterator[Fragment], context_id: int, *, is_command: bool) -> Iterator[bytes]:
    """Yield the content of one command or one data set, up to its last fragment."""
    for fragment in fragments:
        if (fragment.context_id, fragment.is_command) != (context_id, is_command):
            raise AssociationError("the fragments of a message are out of order")
        yield fragment.content
        if fragment.is_last:
            return
    raise AssociationError("it was released in the middle of a message")


def _request(association: Association, context_id: int, command: bytearray, data_set: Iterator[bytes]) -> Request:
    try:
        elements = data_element_generator(BytesIO(command), is_implicit_VR=True, is_little_endian=True)
        values = {int(element.tag): bytes(element.value or b"") for element in elements}
        (operation,), (data_set_type,) = (struct.unpack("<H", values[tag]) for tag in (_OPERATION, _DATA_SET_TYPE))
        (message_id,) = struct.unpack("<H", values[_RESPONDS_TO if operation == _C_CANCEL else _MESSAGE_ID])
    except Exception:  # pydicom has no single exception for malformed elements.
        raise AssociationError("a command is malformed, or is not a request") from None
    # The UIDs are not validated: an image with a bad one is stored, and its job then tells the user what is wrong.
    sop_class, sop_instance = (_even(values.get(tag, b"")[:_MAX_UID_BYTES]) for tag in (_SOP_CLASS, _SOP_INSTANCE))
    follows = data_set if data_set_type != _NO_DATA_SET else None
    return Request(association, context_id, operation, message_id, sop_class, sop_instance, follows)


def _element(element: int, value: bytes) -> bytes:
    return struct.pack("<HHL", 0, element, len(value)) + value


def _even(value: bytes, padding: bytes = b"\0") -> bytes:
    return value + padding * (len(value) % 2)
