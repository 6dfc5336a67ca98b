"""The DICOM listener: C-ECHO, and C-STORE straight to the spool without decoding anything."""

import logging
import socket
import struct
import threading
import time
from ipaddress import ip_address
from socketserver import BaseServer
from typing import Any, cast

from pydicom import Dataset
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from pleura.node.connections import VERIFICATION, server_context, tune_socket
from pleura.node.intake.spool import Spool
from pleura.node.series.encodings import SOP_CLASSES, TRANSFER_SYNTAXES
from pleura.node.settings.schema import Dicom

log = logging.getLogger(__name__)

SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000
GREETING_TIMEOUT_S = 10
MAX_PDU_BYTES = 2**20

# Objects that are not CT are taken too, and refused as jobs: many senders give up a whole study at its dose report.
ACCEPTED_SYNTAXES: dict[str, list[str]] = {
    **{str(context.abstract_syntax): ALL_TRANSFER_SYNTAXES for context in AllStoragePresentationContexts},
    **{sop_class: list(TRANSFER_SYNTAXES) for sop_class in SOP_CLASSES},
    VERIFICATION: ALL_TRANSFER_SYNTAXES,
}


class Listener:
    def __init__(self, settings: Dicom, spool: Spool) -> None:
        """Binds the port."""
        self.settings, self._spool = settings, spool
        self.tls = server_context(settings.tls) if settings.tls else None
        self._oversized: set[Association] = set()
        _config.LOG_HANDLER_LEVEL = "none"
        _config.VALIDATORS["UI"] = lambda _: (True, "")  # A bad UID deserves a refused job, not a dropped line.
        entity = AE(settings.ae_title)
        entity.maximum_pdu_size = MAX_PDU_BYTES
        entity.maximum_associations = settings.max_associations
        entity.acse_timeout = GREETING_TIMEOUT_S
        entity.network_timeout = settings.idle_timeout_s
        handlers: list[Any] = [
            (evt.EVT_REQUESTED, self._negotiate),
            (evt.EVT_PDU_RECV, self._limit_size),
            (evt.EVT_C_STORE, self._store),
            (evt.EVT_CONN_CLOSE, lambda event: self._oversized.discard(event.assoc)),
        ]
        self._server = entity.make_server(
            (str(settings.host), settings.port),
            contexts=[build_context(VERIFICATION)],
            evt_handlers=handlers,
            server_class=_Server,
            request_handler=_Doorman,
        )
        cast(_Server, self._server).listener = self

    def start(self) -> None:
        threading.Thread(target=self._server.serve_forever, name="listener", daemon=True).start()

    def stop(self, deadline: float) -> None:
        """Take no new association, and let the open ones finish until `deadline` on the monotonic clock."""
        self._server.shutdown()
        for association in self._server.active_associations:
            association.join(max(0, deadline - time.monotonic()))
            if association.is_alive():
                association.abort()

    def allows(self, address: str, ae_title: str | None = None) -> bool:
        """Without an AE title: whether any sender is allowed from this address."""
        origin = ip_address(address)
        origin = getattr(origin, "ipv4_mapped", None) or origin
        return not self.settings.senders or any(
            origin in sender.address and (ae_title is None or sender.ae_title in (None, ae_title))
            for sender in self.settings.senders
        )

    def _negotiate(self, event: evt.Event) -> None:
        association = event.assoc
        request: Any = association.requestor.primitive
        if not self.allows(association.requestor.address, request.calling_ae_title):
            log.warning(
                "Rejected %r at %s: not in dicom.senders", request.calling_ae_title, association.requestor.address
            )
            association.acse.send_reject(0x01, 0x01, 0x03)  # Permanent: calling AE title not recognised.
            association.kill()
            return
        # pynetdicom would copy every context that is supported, for each association. Offer only those asked for.
        asked = {context.abstract_syntax for context in request.presentation_context_definition_list}
        association.acceptor.supported_contexts = [
            build_context(sop_class, ACCEPTED_SYNTAXES[sop_class]) for sop_class in asked & ACCEPTED_SYNTAXES.keys()
        ]

    def _limit_size(self, event: evt.Event) -> None:
        """Drop the bytes of an object that outgrows the limit as they come, since they gather in memory."""
        message = event.assoc.dimse.message
        if message and message.data_set and message.data_set.tell() > self._spool.max_object_bytes:
            self._oversized.add(event.assoc)
            message.data_set.seek(0)
            message.data_set.truncate()

    def _store(self, event: evt.Event) -> int | Dataset:
        sender = f"{event.assoc.requestor.ae_title}@{event.assoc.requestor.address}"
        content = event.encoded_dataset(include_meta=False)
        if event.assoc in self._oversized or len(content) > self._spool.max_object_bytes:
            self._oversized.discard(event.assoc)
            return _failure(CANNOT_UNDERSTAND, sender, "the object is larger than spool.max_object_mb")
        try:
            with self._spool.draft(len(content)) as draft:
                draft.write(_file_header(event))
                draft.write(content)
                self._spool.accept(draft, sender)
        except OSError as error:
            return _failure(OUT_OF_RESOURCES, sender, error.strerror or str(error))
        return SUCCESS


class _Server(ThreadedAssociationServer):
    daemon_threads = True
    request_queue_size = 1024
    listener: Listener

    def verify_request(self, request: Any, client_address: Any) -> bool:
        allowed = self.listener.allows(client_address[0])
        if not allowed:
            log.warning("Rejected a connection from %s: not in dicom.senders", client_address[0])
        return allowed

    def shutdown(self) -> None:
        # pynetdicom's own fails for a server that `start_server` did not make.
        BaseServer.shutdown(self)
        self.server_close()


class _Doorman(RequestHandler):
    """Waits for a connection's first byte, and shakes hands for TLS, in the connection's own thread.

    pynetdicom would hold two threads and a place among the associations for each bare health check, and would
    shake hands in the thread that accepts, where one silent client stops all others.
    """

    def handle(self) -> None:
        listener = cast(_Server, self.server).listener
        try:
            self.request.settimeout(min(GREETING_TIMEOUT_S, listener.settings.idle_timeout_s))
            if not self.request.recv(1, socket.MSG_PEEK):
                self.request.close()
                return
            if listener.tls:
                self.request = listener.tls.wrap_socket(self.request, server_side=True)
            tune_socket(self.request, listener.settings.idle_timeout_s)
        except OSError as error:
            if not isinstance(error, ConnectionError | TimeoutError):
                log.warning("Rejected a connection from %s: %s", self.client_address[0], error)
            self.request.close()
        else:
            super().handle()


def _file_header(event: evt.Event) -> bytes:
    """The preamble and file meta information. pydicom would take as long for them as the rest of the C-STORE."""
    request: Any = event.request
    uids = {
        0x0002: request.AffectedSOPClassUID,
        0x0003: request.AffectedSOPInstanceUID,
        0x0010: event.context.transfer_syntax,
        0x0012: event.assoc.ae.implementation_class_uid,
    }
    meta = struct.pack("<HH2sxxL2s", 2, 0x0001, b"OB", 2, b"\0\1")
    for element, uid in uids.items():
        value = uid.encode("ascii", "replace")[:1024]
        value += b"\0" * (len(value) % 2)
        meta += struct.pack("<HH2sH", 2, element, b"UI", len(value)) + value
    return bytes(128) + b"DICM" + struct.pack("<HH2sHL", 2, 0x0000, b"UL", 4, len(meta)) + meta


def _failure(code: int, sender: str, cause: str) -> Dataset:
    log.warning("Did not take an image from %s: %s", sender, cause)
    status = Dataset()
    status.Status, status.ErrorComment = code, cause[:64]
    return status
