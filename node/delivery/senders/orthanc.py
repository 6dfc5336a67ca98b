"""Stores and deletes objects through Orthanc's REST API."""

from dataclasses import dataclass
from urllib.parse import quote

from pleura.node.connections import Rejected, Unavailable, call, json_object
from pleura.node.delivery.payload import Payload
from pleura.node.results import is_own_result
from pleura.node.results.rejection_note import Reference
from pleura.node.settings import peers


@dataclass(frozen=True)
class OrthancSender:
    peer: peers.OrthancDestination

    def send(self, payload: Payload) -> None:
        if payload.retraction and self.peer.take_back == "deletion":
            for each in payload.retraction.objects:
                self._delete(each)
        else:
            for _, content in payload.files():
                self._store(content)

    def _store(self, content: bytes) -> None:
        headers = {"Content-Type": "application/dicom"}
        answer = json_object(call(self.peer, "POST", "/instances", data=content, headers=headers))
        if answer.get("Status") == "FilteredOut":
            raise Rejected("a filter in Orthanc discarded it")
        if answer.get("Status") not in ("Success", "AlreadyStored"):
            raise Unavailable("the answer is not Orthanc's confirmation of storage; check the URL")

    def _delete(self, reference: Reference) -> None:
        """Orthanc lets different series hold one UID, so delete an instance only from a series of pleura's own."""
        for found in call(self.peer, "POST", "/tools/lookup", data=reference.sop_instance_uid).json():
            if found["Type"] == "Instance":
                path = f"/instances/{quote(found['ID'], safe='')}"
                series = json_object(call(self.peer, "GET", f"{path}/series"))["MainDicomTags"]
                if is_own_result(series) and series["SeriesInstanceUID"] == reference.series_uid:
                    call(self.peer, "DELETE", path)

    def check(self) -> None:
        if "DicomAet" not in json_object(call(self.peer, "GET", "/system")):
            raise Unavailable("the answer is not Orthanc's; check the URL")
