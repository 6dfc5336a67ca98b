"""Stores objects by STOW-RS."""

import secrets
from dataclasses import dataclass
from io import BytesIO

from pydicom import dcmread

from pleura.node.connections import Rejected, Unavailable, call
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders.dicom_status import DUPLICATE, failure
from pleura.node.delivery.senders.stow_response import read_stow_response
from pleura.node.settings import peers

AZURE_DUPLICATE, AZURE_BEING_STORED = 45070, 45071
"""Failure reasons of Azure's DICOM service. They lie in the range that C-STORE uses for warnings."""


@dataclass(frozen=True)
class StowSender:
    peer: peers.DicomwebDestination

    def send(self, payload: Payload) -> None:
        for _, content in payload.files():
            self._store(content, dcmread(BytesIO(content), specific_tags=["SOPInstanceUID"]).SOPInstanceUID)

    def _store(self, content: bytes, sop_instance_uid: str) -> None:
        boundary = secrets.token_hex(16)
        opening, closing = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--\r\n"
        body = b"".join([opening.encode(), content, closing.encode()])
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        response = call(self.peer, "POST", "/studies", tolerate=[409], data=body, headers=headers)
        answer = read_stow_response(response.content)
        for reason in answer.failure_reasons:
            if reason == AZURE_BEING_STORED:
                raise Unavailable(
                    f"another attempt to store it is unfinished ({reason}); if this lasts, delete it there"
                )
            if reason not in (DUPLICATE, AZURE_DUPLICATE):
                raise failure(reason)
        if answer.failure_reasons:
            return
        if response.status_code == 409:
            raise Rejected("it answered HTTP 409")
        if sop_instance_uid not in answer.stored_uids:
            raise Unavailable("the answer does not list the object as stored; check the URL")

    def check(self) -> None:
        """Search for a study that does not exist. A server that only stores, and so does not allow GET, passes."""
        query, headers = {"StudyInstanceUID": "2.25.0"}, {"Accept": "application/dicom+json"}
        response = call(self.peer, "GET", "/studies", tolerate=[405], params=query, headers=headers)
        if response.ok and response.content.strip()[:1] not in (b"", b"["):
            raise Unavailable("the answer is not DICOMweb; check the URL")
