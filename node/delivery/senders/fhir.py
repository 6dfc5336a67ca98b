"""Sends a report to a FHIR server as one transaction."""

import re
from collections.abc import Collection
from functools import partial
from typing import Any

from requests import Response

from pleura.node.connections import NotSent, Rejected, Unavailable, call, json_object
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.reports.bundle import encode_bundle
from pleura.node.delivery.senders.oauth import AccessToken
from pleura.node.jobs.owed import Message
from pleura.node.settings import peers

FHIR_JSON = "application/fhir+json"
NOT_FOUND, CONFLICT = 404, 409
REFUSALS = (400, 412, 422)
"""A server answers 412 when a search matches several resources, as when two patients have the same ID."""


class FhirSender:
    def __init__(self, peer: peers.FhirDestination) -> None:
        self._peer = peer
        self._token = AccessToken(peer.oauth, peer.timeout_s) if peer.oauth else None

    def send(self, payload: Payload) -> None:
        assert payload.report
        post = partial(self._call, "POST", "", tolerate=[*REFUSALS, NOT_FOUND, CONFLICT])
        response = post(data=encode_bundle(payload.report, self._peer))
        is_withdrawal = payload.report.message is Message.WITHDRAWAL
        if is_withdrawal and self._peer.patient_id_system and response.status_code in (*REFUSALS, NOT_FOUND):
            # A result is often withdrawn because its patient was merged into another, and can no longer be found.
            without_search = self._peer.model_copy(update={"patient_id_system": None})
            response = post(data=encode_bundle(payload.report, without_search))
        answer = json_object(response)
        answered = f"it answered HTTP {response.status_code}{_issues(answer)}"
        if response.status_code in REFUSALS:
            raise Rejected(answered)
        if response.status_code == NOT_FOUND:
            raise NotSent(f"{answered}; check the URL, and that the server knows the patient")
        if response.status_code == CONFLICT:
            raise NotSent(answered)
        if answer.get("type") != "transaction-response":
            raise Unavailable("the answer is not that of a FHIR transaction; check the URL")
        statuses = [str(each.get("response", {}).get("status")) for each in answer.get("entry", ())]
        if not statuses or not all(status.startswith("2") for status in statuses):
            raise Unavailable("it did not store every resource of the transaction")

    def check(self) -> None:
        statement = json_object(self._call("GET", "/metadata", params={"_summary": "true"}))
        if not str(statement.get("fhirVersion")).startswith(("4.0.", "4.3.")):
            raise Unavailable("the answer is not that of a FHIR R4 server; check the URL")

    def _call(self, method: str, path: str, tolerate: Collection[int] = (), **options: Any) -> Response:
        peer = self._peer.model_copy(update={"token": self._token.get()}) if self._token else self._peer
        headers = {"Accept": FHIR_JSON, "Content-Type": FHIR_JSON}
        try:
            return call(peer, method, path, tolerate, headers=headers, **options)
        except NotSent:
            if self._token:
                self._token.forget()  # The server may have revoked it.
            raise


def _issues(outcome: dict[str, Any]) -> str:
    """Quote only the codes of an OperationOutcome, since its words may name the patient and errors are logged."""
    codes = {str(each.get("code")) for each in outcome.get("issue", ())}
    listed = ", ".join(sorted(code for code in codes if re.fullmatch("[a-z-]{1,20}", code)))
    return f" ({listed})" if listed else ""
