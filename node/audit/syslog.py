"""Sends the stored audit messages to a syslog server over TLS (RFC 5424 and RFC 5425, as PS3.15 A.6 has it)."""

import logging
import socket
import ssl
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

from sqlalchemy import delete, select, update

from pleura.node.audit import outbox
from pleura.node.connections import Unavailable, connect
from pleura.node.periodic import back_off_s
from pleura.node.settings.peers import Syslog
from pleura.node.storage.database import Database
from pleura.node.storage.tables import AuditForwarding, AuditMessage, now

log = logging.getLogger(__name__)

PRIORITY = 85
"""The facility "security" and the severity "notice"."""
ENTRIES_AT_ONCE = 100
MESSAGES_AT_ONCE = 1000
POLL_S = 2
LONGEST_PAUSE_S = 30
TO_OBJECT_S = 0.5


class SyslogForwarder:
    def __init__(self, server: Syslog, database: Database) -> None:
        self._server, self._database, self._failures = server, database, 0

    def step(self) -> float:
        """Send one batch, and return how long to wait before the next."""
        with self._database.read() as session:
            has_new_entries = outbox.has_new_entries(session)
        if has_new_entries:
            with self._database.write() as session:
                outbox.fill(session, ENTRIES_AT_ONCE)
        if not (batch := self._database.column(select(AuditMessage).order_by(AuditMessage.id).limit(MESSAGES_AT_ONCE))):
            return POLL_S
        try:
            send(self._server, batch)
        except Unavailable as error:
            if not self._failures:
                log.warning("The audit trail can't be forwarded now: %s", error)
            with self._database.write() as session:
                session.execute(update(AuditForwarding).values(error=str(error)))
            self._failures += 1
            return back_off_s(self._failures, LONGEST_PAUSE_S)
        with self._database.write() as session:
            session.execute(delete(AuditMessage).where(AuditMessage.id <= batch[-1].id))
            session.execute(update(AuditForwarding).values(error="", sent_at=now()))
        self._failures = 0
        return 0


def send(server: Syslog, messages: Sequence[AuditMessage] = ()) -> None:
    """Send the messages over one connection, or with none only check the server. Raises `Unavailable`.

    Syslog has no acknowledgement. The nearest thing is that the server closes the connection only after we have, and
    without a reset: it has then read everything.
    """
    deadline = time.monotonic() + server.timeout_s
    with connect(server) as connection:
        connection.sendall(b"".join(map(_frame, messages)))
        if _hangs_up(connection):
            raise Unavailable(f"{server.host}:{server.port} hung up; check that it accepts the node's certificate")
        connection.settimeout(None)
        with suppress(ssl.SSLEOFError):  # Some servers close without saying so in TLS.
            cast(ssl.SSLSocket, connection).unwrap()
        if time.monotonic() >= deadline:  # Then it was our own time limit that closed the connection.
            raise TimeoutError


def _hangs_up(connection: socket.socket) -> bool:
    """A server may refuse our certificate only after the handshake, which must not pass for its answer to our close."""
    connection.settimeout(TO_OBJECT_S)
    with suppress(TimeoutError):
        return not connection.recv(4096)
    return False


def _frame(message: AuditMessage) -> bytes:
    header = f"<{PRIORITY}>1 {message.at.isoformat(timespec='milliseconds')} {socket.gethostname()} pleura -"
    line = f'{header} DICOM+RFC3881 - \ufeff<?xml version="1.0" encoding="UTF-8"?>{message.xml}'.encode()
    return b"%d %b" % (len(line), line)
