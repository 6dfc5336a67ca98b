"""Reports and requests that the tests of both reporting protocols use."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pleura.node.delivery.payload import Payload
from pleura.node.delivery.reports.content import Flag, Report
from pleura.node.delivery.reports.measurements import measurements
from pleura.node.findings.record import Findings, SideFindings, Status
from pleura.node.jobs import review
from pleura.node.jobs.owed import Message
from pleura.node.jobs.withdrawal import withdraw
from pleura.node.storage.tables import Study

GAS = {"pneumothorax_ml": 80.0, "pneumothorax_status": Status.MEASURED}
EVERY_KIND_OF_NUMBER = Findings(
    right=SideFindings(1500.0, Status.AT_LEAST, Status.NOT_ASSESSED, **GAS),
    left=SideFindings(
        900.0,
        Status.MEASURED,
        Status.AT_LEAST,
        effusion_ml=594.4,
        effusion_range_ml=(500.0, 690.0),
        effusion_percent=35.0,
        effusion_hu=-3.0,
        effusion_depth_mm=41.0,
        effusion_change_at_least_ml=502.0,
        **GAS,
    ),
)
STUDY = {"uid": "1.2.3", "accession": "A100", "date": "20240601", "patient_id": "4711", "patient_issuer": ""}
PATIENT = {"patient_name": "Doe^Jane", "patient_birth_date": "19500302", "patient_sex": "F"}


def report(**given):
    """`given` has fields of the report and of its study."""
    study = Study(**{name: given.pop(name, value) for name, value in (STUDY | PATIENT).items()})
    numbers = tuple(measurements(EVERY_KIND_OF_NUMBER))
    issued = datetime(2024, 6, 1, 8, tzinfo=UTC)
    return replace(
        Report(Message.FINAL, "m1", "r1", issued, study, "Fluid.", None, (), Flag.ABNORMAL, None, numbers), **given
    )


def payload(**given):
    return Payload("1.2.3", "1", Path(), report=report(**given))


def accept(session, job, actor):
    review.accept(session, job, "Dr Ray", actor)


def take_back(session, job, actor):
    withdraw(session, job, "It is Mr Other's scan.", actor)
