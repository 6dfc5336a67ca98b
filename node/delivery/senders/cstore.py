"""Stores objects by C-STORE."""

from dataclasses import dataclass

import pydicom
from pydicom.uid import (
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
)
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from pleura.node.connections import Rejected, Unavailable, associate
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders.dicom_status import DUPLICATE, failure
from pleura.node.settings import peers

SOP_CLASSES = {"seg": SegmentationStorage, "sr": ComprehensiveSRStorage, "summary": SecondaryCaptureImageStorage}


@dataclass(frozen=True)
class CStoreSender:
    peer: peers.DicomDestination
    calling: str

    def send(self, payload: Payload) -> None:
        dataset = pydicom.dcmread(payload.path)
        with associate(self.peer, self.calling, _contexts(dataset.SOPClassUID)) as association:
            status = association.send_c_store(dataset).get("Status")
        if status is None:
            raise Unavailable("the association broke before the answer came")
        if status != DUPLICATE and code_to_category(status) not in ("Success", "Warning"):
            raise failure(status)

    def check(self) -> None:
        for name in self.peer.objects:
            try:
                with associate(self.peer, self.calling, _contexts(SOP_CLASSES[name])):
                    pass
            except Rejected:
                raise Rejected(f"It does not take {SOP_CLASSES[name].name}; leave {name} out of objects.") from None


def _contexts(sop_class: str) -> list[PresentationContext]:
    return [build_context(sop_class, syntax) for syntax in (ExplicitVRLittleEndian, ImplicitVRLittleEndian)]
