"""Posts notices to a webhook."""

from dataclasses import dataclass

from pleura.node.connections import call
from pleura.node.delivery.payload import Payload
from pleura.node.settings import peers


@dataclass(frozen=True)
class WebhookSender:
    peer: peers.Webhook

    def send(self, payload: Payload) -> None:
        call(self.peer, "POST", json=payload.notice)

    def check(self) -> None:
        """Send HEAD, since a POST could alert somebody. A server that merely doesn't support HEAD passes."""
        call(self.peer, "HEAD", tolerate=[400, 404, 405, 501])
