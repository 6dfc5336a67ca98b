"""Encodes a report as a FHIR R4 transaction, which updates each resource by its identifier and so can be repeated."""

import uuid
from typing import Any
from urllib.parse import quote, urlencode

# The library has R4B in place of R4. What is used here is the same in both.
from fhir.resources.R4B.bundle import Bundle
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from pleura.node.delivery.reports.content import REPORT_CODE, Report
from pleura.node.delivery.reports.measurements import Measured
from pleura.node.findings.descriptions import OWN_SCHEME
from pleura.node.grouping import grouped
from pleura.node.jobs.owed import Message
from pleura.node.results.provenance import UID_NAMESPACE, derived_uid
from pleura.node.series.attributes import parse_date
from pleura.node.settings.peers import FhirDestination

RETRACTED = "entered-in-error"
STATUSES = {
    Message.PRELIMINARY: "preliminary",
    Message.REPLACEMENT: "preliminary",  # "corrected" would say that it is final.
    Message.FINAL: "final",
    Message.CORRECTED: "corrected",
    Message.WITHDRAWAL: RETRACTED,
}
OWN_SYSTEM = f"urn:oid:{derived_uid(OWN_SCHEME)}"
"""The system of pleura's own codes and identifiers."""
SYSTEMS = {"LN": "http://loinc.org", "SCT": "http://snomed.info/sct", OWN_SCHEME: OWN_SYSTEM}

Json = dict[str, Any]


def encode_bundle(report: Report, peer: FhirDestination) -> bytes:
    status = STATUSES[report.message]
    day = parse_date(report.study.date)
    common = {"status": status, "subject": _patient(report, peer), "effectiveDateTime": day, "issued": report.issued}
    study = {"type": "ImagingStudy", "identifier": {"system": "urn:dicom:uid", "value": f"urn:oid:{report.study.uid}"}}
    category = _term("observation-category", "imaging")
    observation = common | {"resourceType": "Observation", "category": [category], "derivedFrom": [study]}
    measured, dropped = (grouped(each, lambda one: one.segment) for each in (report.measurements, report.retracted))
    standing = [
        _entry(report, codes.LN.Impressions, observation | _impression(report)),
        *(_entry(report, numbers[0].code, observation | _finding(*numbers)) for numbers in measured.values()),
    ]
    retracted = [
        _entry(report, numbers[0].code, observation | {"status": RETRACTED})
        for segment, numbers in dropped.items()
        if segment not in measured
    ]
    diagnostic_report = common | {
        "resourceType": "DiagnosticReport",
        "category": [_term("v2-0074", "RAD")],
        "basedOn": [_order(report.study.accession)] if report.study.accession else None,
        "imagingStudy": [study],
        "resultsInterpreter": [{"display": report.reader}] if report.reader else None,
        "result": [{"reference": each["fullUrl"]} for each in standing],
        "conclusion": "\n".join([report.impression, *report.notes]),  # A health record may show nothing else.
    }
    entries = [_entry(report, REPORT_CODE, diagnostic_report), *standing, *retracted]
    identifier = {"system": OWN_SYSTEM, "value": report.message_id}
    bundle = Bundle.model_validate({"type": "transaction", "identifier": identifier, "entry": entries})
    return bundle.model_dump_json().encode()


def _entry(report: Report, code: Code, resource: Json) -> Json:
    """The identifier must differ from `fullUrl`, since a server may rewrite that wherever it occurs."""
    name = f"{report.report_id}-{code.value}"
    return {
        "fullUrl": uuid.uuid5(UID_NAMESPACE, name).urn,
        "resource": resource | {"identifier": [{"system": OWN_SYSTEM, "value": name}], "code": _concept(code)},
        "request": {"method": "PUT", "url": _search(resource["resourceType"], OWN_SYSTEM, name)},
    }


def _impression(report: Report) -> Json:
    return {
        "valueString": report.impression,
        "interpretation": [_term("v3-ObservationInterpretation", report.flag.value)] if report.flag else None,
        "note": [{"text": note} for note in report.notes] or None,
    }


def _finding(volume: Measured, *others: Measured) -> Json:
    """All but the volume are components, which keeps a transaction within the eight entries that Medplum allows."""
    components = [{"code": _concept(each.code)} | _value(each) for each in others]
    return _value(volume) | {"bodySite": _concept(volume.segment.finding.site), "component": components or None}


def _value(measured: Measured) -> Json:
    if measured.value is None:
        return {"dataAbsentReason": _term("data-absent-reason", "not-performed")}
    unit = {"unit": measured.unit, "system": "http://unitsofmeasure.org", "code": measured.unit}
    return {"valueQuantity": {"value": measured.value, "comparator": measured.comparator} | unit}


def _patient(report: Report, peer: FhirDestination) -> Json:
    """Have the server look the patient up only within the site's own IDs: another issuer's may be somebody else's."""
    issuer = report.study.patient_issuer or peer.issuer
    system = peer.patient_id_system if issuer == peer.issuer else None
    identifier = {"system": system, "value": report.patient_id, "assigner": {"display": issuer} if issuer else None}
    search = system and _search("Patient", system, report.patient_id)
    return {"type": "Patient", "reference": search, "identifier": identifier}


def _order(accession: str) -> Json:
    return {"type": "ServiceRequest", "identifier": {"type": _term("v2-0203", "ACSN"), "value": accession}}


def _search(resource_type: str, system: str, value: str) -> str:
    """In a search, an unescaped comma would mean "or"."""
    token = "|".join(part.translate({ord(each): f"\\{each}" for each in "\\,$|"}) for part in (system, value))
    return f"{resource_type}?{urlencode({'identifier': token}, safe=':/', quote_via=quote)}"


def _concept(code: Code) -> Json:
    """DICOM's words for a standard code need not be those that its own system displays, so they go in `text`."""
    return {"coding": [{"system": SYSTEMS[code.scheme_designator], "code": code.value}], "text": code.meaning}


def _term(code_system: str, code: str) -> Json:
    return {"coding": [{"system": f"http://terminology.hl7.org/CodeSystem/{code_system}", "code": code}]}
