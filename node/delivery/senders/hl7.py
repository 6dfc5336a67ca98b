"""Sends a report as an HL7 v2 message over MLLP, on a connection of its own, and reads the acknowledgement."""

import re
import socket
from dataclasses import dataclass

from pleura.node.connections import MIB, NotSent, Rejected, Unavailable, connect
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.reports.oru import OruEncoder
from pleura.node.settings import peers

START, END = b"\x0b", b"\x1c\r"
NOT_AN_ACKNOWLEDGEMENT = "the answer is not an HL7 acknowledgement; check the port, and whether it needs tls"
ERRORS = {
    "100": "segment sequence error",
    "101": "required field missing",
    "102": "data type error",
    "103": "table value not found",
    "200": "unsupported message type",
    "201": "unsupported event code",
    "202": "unsupported processing ID",
    "203": "unsupported version ID",
    "204": "unknown key identifier",
    "205": "duplicate key identifier",
    "206": "application record locked",
    "207": "application internal error",
}
"""Table 0357. An acknowledgement's own words are not quoted, since they may name the patient and errors are logged."""


@dataclass(frozen=True)
class Hl7Sender:
    peer: peers.Hl7Destination

    def send(self, payload: Payload) -> None:
        assert payload.report
        message = OruEncoder(self.peer).encode(payload.report)
        with connect(self.peer) as connection:
            connection.sendall(START + message + END)
            answer = _receive(connection)
        _check_acknowledgement(answer.decode("latin-1"), payload.report.message_id)

    def check(self) -> None:
        """Only connect, since HL7 has no message that every receiver would ignore."""
        with connect(self.peer):
            pass


def _receive(connection: socket.socket) -> bytes:
    received = bytearray()
    while END[:1] not in received:
        if not (more := connection.recv(MIB)):
            raise ConnectionError(None, "it closed the connection")
        received += more
        if len(received) > MIB or received.lstrip(b"\r\n")[:1] not in (START, b""):
            raise Unavailable(NOT_AN_ACKNOWLEDGEMENT)
    return bytes(received).partition(START)[2].partition(END[:1])[0]


def _check_acknowledgement(answer: str, control_id: str) -> None:
    """Split the answer by hand: receivers answer in any version, and hl7apy raises on one that it doesn't know."""
    if not (header := re.match(r"MSH(.)(.)", answer)):
        raise Unavailable(NOT_AN_ACKNOWLEDGEMENT)
    segments = {line[:3]: [*line.split(header[1]), "", "", ""] for line in reversed(re.split("[\r\n]", answer))}
    _, code, answered_id, *_ = segments.get("MSA", ["", "", ""])
    if code not in ("AA", "CA", "AE", "CE", "AR", "CR"):
        raise Unavailable(NOT_AN_ACKNOWLEDGEMENT)
    is_accepted = code in ("AA", "CA")
    if answered_id != control_id and (is_accepted or answered_id):  # One that can't read a message can't quote its ID.
        raise Unavailable("it acknowledged another message")
    if is_accepted:
        return
    error = segments["ERR"][3].partition(header[2])[0] if "ERR" in segments else ""
    answered = f"it answered {code} to message {control_id}" + (f" ({ERRORS[error]})" if error in ERRORS else "")
    if code in ("AE", "CE"):
        raise Rejected(f"{answered}, an error in its content")
    raise NotSent(f"{answered}, a refusal for now")
