"""Stores objects through Orthanc's REST API."""

from dataclasses import dataclass

from pleura.node.connections import Rejected, Unavailable, call, json_object
from pleura.node.delivery.payload import Payload
from pleura.node.settings import peers


@dataclass(frozen=True)
class OrthancSender:
    peer: peers.OrthancDestination

    def send(self, payload: Payload) -> None:
        for _, content in payload.files():
            self._store(content)

    def _store(self, content: bytes) -> None:
        headers = {"Content-Type": "application/dicom"}
        answer = json_object(call(self.peer, "POST", "/instances", data=content, headers=headers))
        if answer.get("Status") == "FilteredOut":
            raise Rejected("a filter in Orthanc discarded it")
        if answer.get("Status") not in ("Success", "AlreadyStored"):
            raise Unavailable("the answer is not Orthanc's confirmation of storage; check the URL")

    def check(self) -> None:
        if "DicomAet" not in json_object(call(self.peer, "GET", "/system")):
            raise Unavailable("the answer is not Orthanc's; check the URL")
