"""A sender for each kind of destination.

`send` and `check` return on success. They raise `Unavailable` if a retry may help, and `Rejected` if it won't.
"""

from typing import Protocol

from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders.cstore import CStoreSender
from pleura.node.delivery.senders.folder import FolderSender
from pleura.node.delivery.senders.hl7 import Hl7Sender
from pleura.node.delivery.senders.orthanc import OrthancSender
from pleura.node.delivery.senders.stow import StowSender
from pleura.node.delivery.senders.webhook import WebhookSender
from pleura.node.settings import peers


class Sender(Protocol):
    def send(self, payload: Payload) -> None: ...

    def check(self) -> None:
        """Test the connection without storing anything at the destination."""


def sender_for(destination: peers.Destination, calling: str) -> Sender:
    match destination:
        case peers.OrthancDestination():
            return OrthancSender(destination)
        case peers.DicomwebDestination():
            return StowSender(destination)
        case peers.DicomDestination():
            return CStoreSender(destination, calling)
        case peers.FolderDestination():
            return FolderSender(destination)
        case peers.Webhook():
            return WebhookSender(destination)
        case peers.Hl7Destination():
            return Hl7Sender(destination)
        case peers.FhirDestination():
            from pleura.node.delivery.senders.fhir import FhirSender  # Its models take a while to import.

            return FhirSender(destination)
