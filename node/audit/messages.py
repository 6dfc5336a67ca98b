"""Writes an entry of the audit trail as a DICOM audit message (PS3.15 A.5)."""

from dataclasses import dataclass
from ipaddress import ip_address
from xml.etree.ElementTree import Element, SubElement, tostring

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.node.findings.descriptions import OWN_SCHEME
from pleura.node.printable import printable
from pleura.node.storage.tables import Event, Study

LONGEST_TEXT = 500
"""With this limit, a message stays within the 8 KB that syslog servers commonly take."""

DCM = codes.DCM
PATIENT_NUMBER = Code("2", "RFC-3881", "Patient Number")


@dataclass(frozen=True)
class Meaning:
    """What a kind of entry is in DICOM's terms."""

    event: Code
    action: str
    """One of C, R, U, D and E: create, read, update, delete and execute."""
    event_type: Code | None = None
    has_failed: bool = False
    roles: tuple[Code | None, Code | None] = (None, None)
    """The parts that the actor and the other participant play in a transfer."""


SIGNING = {
    "signed in": Meaning(DCM.UserAuthentication, "E", DCM.Login),
    "failed to sign in": Meaning(DCM.UserAuthentication, "E", DCM.Login, has_failed=True),
    "signed out": Meaning(DCM.UserAuthentication, "E", DCM.Logout),
}
OF_A_STUDY = {
    "sent": Meaning(DCM.DICOMInstancesTransferred, "C", roles=(DCM.SourceRoleID, DCM.DestinationRoleID)),
    "downloaded": Meaning(DCM.DICOMInstancesTransferred, "R", roles=(DCM.DestinationRoleID, DCM.SourceRoleID)),
    "delivered": Meaning(DCM.DICOMInstancesTransferred, "R", roles=(DCM.SourceRoleID, DCM.DestinationRoleID)),
    "listed": Meaning(DCM.DICOMInstancesAccessed, "R"),
    "viewed": Meaning(DCM.DICOMInstancesAccessed, "R"),
    "deleted": Meaning(DCM.DICOMInstancesAccessed, "D"),
    "erased": Meaning(DCM.DICOMStudyDeleted, "D"),
}
ANY_CHANGE_TO_A_STUDY = Meaning(DCM.DICOMInstancesAccessed, "U")


def audit_message(event: Event, study: Study | None, source: str) -> str:
    """Return the XML. A message may name only one patient, so an entry about several needs one for each study."""
    kind = Code(event.kind, OWN_SCHEME, event.kind)
    if study:
        meaning = OF_A_STUDY.get(event.kind, ANY_CHANGE_TO_A_STUDY)
    else:
        meaning = SIGNING.get(event.kind, Meaning(kind, "E"))
    message = Element("AuditMessage")
    when, outcome = event.at.isoformat(timespec="milliseconds"), "4" if meaning.has_failed else "0"
    what = _add(
        message,
        "EventIdentification",
        EventActionCode=meaning.action,
        EventDateTime=when,
        EventOutcomeIndicator=outcome,
    )
    _add_code(what, "EventID", meaning.event)
    _add_code(what, "EventTypeCode", meaning.event_type or kind)
    description = ": ".join(filter(None, [f"job {event.job_id}" if event.job_id else "", event.detail]))
    _add(what, "EventOutcomeDescription").text = _plain(description)

    # The other participant is the node, except in a delivery, whose entry ends in the destination's name.
    who, whom = (source, event.detail.partition(" to ")[2]) if event.kind == "delivered" else (event.actor, source)
    actor = _add(message, "ActiveParticipant", **_participant(who or ""), UserIsRequestor="true")
    other = _add(message, "ActiveParticipant", UserID=whom, UserIsRequestor="false")
    for participant, role in zip((actor, other), meaning.roles, strict=True):
        if role:
            _add_code(participant, "RoleIDCode", role)
    application_server = {"csd-code": "4"}
    _add(_add(message, "AuditSourceIdentification", AuditSourceID=source), "AuditSourceTypeCode", **application_server)
    if study:
        _add_object(message, study.uid, DCM.StudyInstanceUID, type_code="2", role_code="3")  # system object, report
        _add_object(message, study.patient_id, PATIENT_NUMBER, type_code="1", role_code="1")  # person, patient
    return tostring(message, "unicode")


def _participant(actor: str) -> dict[str, str]:
    name, _, address = actor.rpartition("@")
    try:
        ip_address(address)
    except ValueError:  # The user of a command has no address.
        return {"UserID": actor}
    return {"UserID": name, "NetworkAccessPointID": address, "NetworkAccessPointTypeCode": "2"}


def _add_object(message: Element, identifier: str, id_type: Code, type_code: str, role_code: str) -> None:
    """The schema demands a name, which stays empty: a patient's name has no place in a log."""
    element = _add(
        message,
        "ParticipantObjectIdentification",
        ParticipantObjectID=identifier,
        ParticipantObjectTypeCode=type_code,
        ParticipantObjectTypeCodeRole=role_code,
    )
    _add_code(element, "ParticipantObjectIDTypeCode", id_type)
    _add(element, "ParticipantObjectName")


def _add_code(parent: Element, tag: str, code: Code) -> None:
    _add(
        parent, tag, **{"csd-code": code.value, "codeSystemName": code.scheme_designator, "originalText": code.meaning}
    )


def _add(parent: Element, tag: str, **attributes: str) -> Element:
    return SubElement(parent, tag, {name: _plain(value) for name, value in attributes.items()})


def _plain(text: str) -> str:
    """XML can't hold most control characters, and a line break would split the message in a log file."""
    return printable(text[:LONGEST_TEXT], "?")
