"""The DICOM listener (SCP). It answers C-ECHO, and streams each C-STORE to the spool without decoding it.

It also takes the reports of destinations that were asked for Storage Commitment.
"""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from ipaddress import ip_address
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts

from pleura.node.connections import STORAGE_COMMITMENT, VERIFICATION, configure_pynetdicom, server_context, tune_socket
from pleura.node.intake import dimse
from pleura.node.intake.association import Association, AssociationError, Rejection
from pleura.node.intake.spool import Spool, TooLarge
from pleura.node.series.encodings import SOP_CLASSES, TRANSFER_SYNTAXES
from pleura.node.settings.schema import Dicom

log = logging.getLogger(__name__)

SUCCESS, UNRECOGNISED_OPERATION, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0x0211, 0xA700, 0xC000
PROCESSING_FAILURE = 0x0110
REQUEST_TIMEOUT_S = 10
STOP_POLL_S = 0.1

# Other objects than CT are accepted too, and refused later as jobs. Many senders would otherwise abandon a whole study
# when its dose report is rejected.
ACCEPTED_SYNTAXES: dict[str, list[str]] = {
    **{str(context.abstract_syntax): ALL_TRANSFER_SYNTAXES for context in AllStoragePresentationContexts},
    **{sop_class: list(TRANSFER_SYNTAXES) for sop_class in SOP_CLASSES},
    VERIFICATION: ALL_TRANSFER_SYNTAXES,
}
COMMITMENT_SYNTAXES: dict[str, list[str]] = {STORAGE_COMMITMENT: [ExplicitVRLittleEndian, ImplicitVRLittleEndian]}


class Listener:
    def __init__(self, settings: Dicom, spool: Spool, on_commitment: Callable[[Dataset], None] | None = None) -> None:
        """Bind the port. Connections are not served until `start` is called.

        `on_commitment` is called with each Storage Commitment report. Without it, that SOP class is not accepted.
        """
        configure_pynetdicom()
        self._settings, self._spool, self._on_commitment = settings, spool, on_commitment
        self._syntaxes = ACCEPTED_SYNTAXES | (COMMITMENT_SYNTAXES if on_commitment else {})
        self._tls = server_context(settings.tls) if settings.tls else None
        self._slots = _AssociationSlots(settings.max_associations)
        self._server = _Server(settings, self._handle_connection)

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, args=[STOP_POLL_S], name="listener", daemon=True).start()

    def stop(self, deadline: float) -> None:
        """Take no new association, and let the open ones finish until `deadline` on the monotonic clock."""
        self._server.shutdown()
        self._server.server_close()
        self._slots.clear(deadline)

    def _handle_connection(self, connection: socket.socket, address: str) -> None:
        """Serve one connection. This runs in a thread of its own, TLS handshake included, so it blocks no other."""
        try:
            tune_socket(connection, min(REQUEST_TIMEOUT_S, self._settings.idle_timeout_s))
            if not connection.recv(1, socket.MSG_PEEK):
                return  # The client closed without sending anything, as a TCP health check does.
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_side=True)
        except OSError as error:
            if not isinstance(error, ConnectionError | TimeoutError):
                log.warning("Rejected a connection from %s: %s", address, error)
            return
        with closing(Association(connection)) as association:
            try:
                self._handle_association(association, connection, address)
            except AssociationError as error:
                log.warning("An association from %s broke off: %s", address, error)
                association.abort()

    def _handle_association(self, association: Association, connection: socket.socket, address: str) -> None:
        negotiation = association.read_request(self._syntaxes)
        if not negotiation.speaks_version_1:
            return association.reject(Rejection.UNKNOWN_PROTOCOL)
        if not _allows(self._settings, address, negotiation.calling_ae_title):
            log.warning("Rejected %r at %s: not in dicom.senders", negotiation.calling_ae_title, address)
            return association.reject(Rejection.UNKNOWN_SENDER)
        sender = f"{negotiation.calling_ae_title}@{address}"
        with self._slots.take(connection) as has_slot:
            if not has_slot:
                log.warning("Rejected %s for now: dicom.max_associations are open, or the node is stopping", sender)
                return association.reject(Rejection.TOO_BUSY)
            connection.settimeout(self._settings.idle_timeout_s)
            association.accept(negotiation)
            for request in dimse.requests(association):
                if request.operation == dimse.C_STORE:
                    self._store(request, sender)
                elif request.operation == dimse.N_EVENT_REPORT and self._on_commitment:
                    request.respond(_pass_on_report(request, sender, self._on_commitment))
                else:
                    request.respond(SUCCESS if request.operation == dimse.C_ECHO else UNRECOGNISED_OPERATION)
        # The slot is freed before the release is confirmed, so that a sender that reconnects at once can have it.
        return association.confirm_release()

    def _store(self, request: dimse.Request, sender: str) -> None:
        if request.data_set is None:
            return request.respond(CANNOT_UNDERSTAND, "the request has no data set")
        try:
            with self._spool.draft() as draft:
                draft.write(request.file_header())
                for piece in request.data_set:
                    draft.write(piece)
                self._spool.accept(draft, sender)
        except OSError as error:
            cause = error.strerror or str(error)
            log.warning("Did not take an image from %s: %s", sender, cause)
            return request.respond(status_for(error), cause)
        return request.respond(SUCCESS)


def _pass_on_report(request: dimse.Request, sender: str, on_commitment: Callable[[Dataset], None]) -> int:
    """Return the status for the report. If it is lost here, the commitment is requested again."""
    try:
        on_commitment(request.decoded())
    except AssociationError:
        raise
    except Exception as error:  # The report is malformed, or the database is down.
        log.warning("Did not take a commitment report from %s: %s", sender, type(error).__name__)
        return PROCESSING_FAILURE
    return SUCCESS


def status_for(error: OSError) -> int:
    """Return the C-STORE status for an object that the spool could not store."""
    return CANNOT_UNDERSTAND if isinstance(error, TooLarge) else OUT_OF_RESOURCES


def _allows(settings: Dicom, address: str, ae_title: str | None = None) -> bool:
    """Whether `dicom.senders` allows this sender. Without `ae_title`, only the address is checked."""
    origin = ip_address(address)
    origin = getattr(origin, "ipv4_mapped", None) or origin
    return not settings.senders or any(
        origin in sender.address and (ae_title is None or sender.ae_title in (None, ae_title))
        for sender in settings.senders
    )


class _AssociationSlots:
    """Limits the number of open associations, and ends them when the listener stops."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._taken: set[socket.socket] = set()
        self._changed = threading.Condition()

    @contextmanager
    def take(self, connection: socket.socket) -> Iterator[bool]:
        with self._changed:
            if is_free := len(self._taken) < self._count:
                self._taken.add(connection)
        try:
            yield is_free
        finally:
            with self._changed:
                self._taken.discard(connection)
                self._changed.notify_all()

    def clear(self, deadline: float) -> None:
        """Wait for the open associations to end. At the deadline, shut down their sockets so that they abort."""
        with self._changed:
            self._count = 0
            self._changed.wait_for(lambda: not self._taken, max(0, deadline - time.monotonic()))
            for connection in self._taken:
                with suppress(OSError):
                    socket.socket.shutdown(connection, socket.SHUT_RD)  # SSLSocket.shutdown would switch TLS off.


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, settings: Dicom, handle_connection: Callable[[socket.socket, str], None]) -> None:
        self._settings, self._handle_connection = settings, handle_connection
        self.address_family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
        super().__init__((str(settings.host), settings.port), BaseRequestHandler)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        allowed = _allows(self._settings, client_address[0])
        if not allowed:
            log.warning("Rejected a connection from %s: not in dicom.senders", client_address[0])
        return allowed

    def finish_request(self, request: Any, client_address: Any) -> None:
        self._handle_connection(request, client_address[0])

    def handle_error(self, request: Any, client_address: Any) -> None:
        log.exception("The listener failed on a connection from %s", client_address[0])
