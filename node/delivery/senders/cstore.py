"""Stores objects by C-STORE."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from io import BytesIO
from itertools import chain

import pydicom
from pydicom.uid import (
    Comprehensive3DSRStorage,
    ComprehensiveSRStorage,
    ExplicitVRLittleEndian,
    ImplicitVRLittleEndian,
    KeyObjectSelectionDocumentStorage,
    SecondaryCaptureImageStorage,
    SegmentationStorage,
)
from pynetdicom import build_context
from pynetdicom.association import Association
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import code_to_category

from pleura.node.connections import STORAGE_COMMITMENT, Rejected, Unavailable, associate
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders.dicom_status import DUPLICATE, failure
from pleura.node.settings import peers

SR_CLASSES = (Comprehensive3DSRStorage, ComprehensiveSRStorage)
SOP_CLASSES = {
    "seg": (SegmentationStorage,),
    "sr": SR_CLASSES,
    "summary": (SecondaryCaptureImageStorage,),
    "outlines": (SecondaryCaptureImageStorage,),
}


@dataclass(frozen=True)
class CStoreSender:
    peer: peers.DicomDestination
    calling: str

    def send(self, payload: Payload) -> None:
        """A series goes over one association, since a PACS may take the end of one for the end of the series."""
        datasets = (pydicom.dcmread(BytesIO(content)) for _, content in payload.files())
        first = next(datasets)
        # A PACS may refuse the whole association if it takes none of the classes, and that would look like an outage.
        proposed = SR_CLASSES if first.SOPClassUID == Comprehensive3DSRStorage else (first.SOPClassUID,)
        with associate(self.peer, self.calling, _contexts(proposed)) as association:
            if all(each.abstract_syntax != first.SOPClassUID for each in association.accepted_contexts):
                raise Rejected(f"it does not accept {first.SOPClassUID.name}")
            for dataset in chain([first], datasets):
                status = association.send_c_store(dataset).get("Status") if association.is_established else None
                if status is None or not (status == DUPLICATE or code_to_category(status) in ("Success", "Warning")):
                    break
            else:
                return
        raise Unavailable("the association broke before the answer came") if status is None else failure(status)

    def check(self) -> None:
        for name in self.peer.objects:
            try:
                with associate(self.peer, self.calling, _contexts(SOP_CLASSES[name])):
                    pass
            except Rejected:
                raise Rejected(f"It does not take {SOP_CLASSES[name][-1].name}; leave {name} out of objects.") from None
        if self.peer.take_back:
            objection = "it does not take rejection notes; leave take_back out"
            with _association_for(KeyObjectSelectionDocumentStorage, self.peer, self.calling, objection):
                pass
        if self.peer.storage_commitment:
            with commitment_association(self.peer, self.calling):
                pass


def commitment_association(peer: peers.DicomPeer, calling: str) -> AbstractContextManager[Association]:
    objection = "it does not offer Storage Commitment; leave storage_commitment out"
    return _association_for(STORAGE_COMMITMENT, peer, calling, objection)


@contextmanager
def _association_for(sop_class: str, peer: peers.DicomPeer, calling: str, objection: str) -> Iterator[Association]:
    try:
        with associate(peer, calling, _contexts([sop_class])) as association:
            yield association
    except Rejected:
        raise Rejected(objection) from None


def _contexts(sop_classes: Iterable[str]) -> list[PresentationContext]:
    syntaxes = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)
    return [build_context(sop_class, syntax) for sop_class in sop_classes for syntax in syntaxes]
