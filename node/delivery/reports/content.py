"""The content of one message to a reporting system, whichever protocol carries it.

It is made of stored facts alone, and never of the present time, so a retry says the same as the first attempt.
"""

from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum

from pydicom.sr.coding import Code
from sqlalchemy.orm import Session

from pleura.node.connections import Rejected
from pleura.node.delivery.reports.measurements import Measured, measurements
from pleura.node.findings.alerts import raised_alerts
from pleura.node.findings.descriptions import ABNORMAL, OWN_SCHEME
from pleura.node.findings.impression import impression
from pleura.node.findings.record import Findings, Status
from pleura.node.findings.wording import RESEARCH_ONLY
from pleura.node.jobs.alerts import is_old
from pleura.node.jobs.identify import digest
from pleura.node.jobs.owed import Message, earlier_versions, was_sent
from pleura.node.results.provenance import REPLACES_SERIES
from pleura.node.settings import Settings
from pleura.node.storage.tables import Delivery, Job, Study

REPORT_CODE = Code("PLEURA", OWN_SCHEME, "Automated pleural measurements on CT")
ID_LENGTH = 20
"""The most that HL7 allows for a message's control ID."""
WITHDRAWN = "This result was withdrawn, and must not be used."
"""The reason is not sent, since it may name another patient."""
REPLACES = "This result replaces the one that was sent before."
UNREVIEWED = "No reader has accepted this result."


class Flag(StrEnum):
    """The codes are the same in HL7's table 0078 and in FHIR's observation interpretations."""

    CRITICAL = "AA"
    ABNORMAL = "A"
    NORMAL = "N"


@dataclass(frozen=True)
class Report:
    message: Message
    message_id: str
    report_id: str
    """It stays the same when the result is accepted, replaced or withdrawn."""
    issued: datetime
    study: Study
    impression: str
    study_time: str | None = None
    """HH:MM:SS by the scanner's clock, which tells apart two studies of one day."""
    notes: tuple[str, ...] = ()
    flag: Flag | None = None
    reader: str | None = None
    measurements: tuple[Measured, ...] = ()
    retracted: tuple[Measured, ...] = ()
    """The measurements that the destination may have from before and that no longer stand, without their values."""

    @property
    def patient_id(self) -> str:
        if not self.study.patient_id:
            raise Rejected("the study has no patient ID to file a report under")
        return self.study.patient_id


def report_for(session: Session, delivery: Delivery, settings: Settings) -> Report:
    job, message = delivery.job, Message(delivery.item)
    versions = [job, *earlier_versions(session, job)]
    issued = job.withdrawn_at or max(filter(None, [job.published_at, job.accepted_at]))
    report_id = digest("report", job.series.study.identity, versions[-1].key)[:ID_LENGTH]
    message_id = digest(report_id, message, issued.isoformat())[:ID_LENGTH]
    study_time = (job.result or {}).get("study_time")
    report = Report(message, message_id, report_id, issued, job.series.study, WITHDRAWN, study_time)
    if message is not Message.WITHDRAWAL:
        report = _with_result(report, job, settings)
    sent = [
        Findings.from_json(each.result) for each in versions if each.result and was_sent(each, delivery.destination)
    ]
    known = {each.code.value: each for findings in sent for each in measurements(findings)}
    standing = {each.code.value for each in report.measurements}
    retracted = (replace(each, value=None, comparator=None) for code, each in known.items() if code not in standing)
    return replace(report, retracted=tuple(retracted))


def _with_result(report: Report, job: Job, settings: Settings) -> Report:
    assert job.result
    findings = Findings.from_json(job.result)
    published = job.published_at and job.published_at.astimezone().date()
    alerts = [] if is_old(job, settings, today=published) else raised_alerts(findings, settings.alerts)
    notes = [
        REPLACES if report.message in (Message.REPLACEMENT, Message.CORRECTED) else "",
        "" if job.accepted_at else UNREVIEWED,
        *dict.fromkeys(f"Alert: {each['text']}" for each in alerts),
        *(each for each in findings.warnings if not each.startswith(REPLACES_SERIES)),
        RESEARCH_ONLY,
    ]
    return replace(
        report,
        impression=job.result.get("impression") or impression(findings),
        notes=tuple(filter(None, notes)),
        flag=Flag.CRITICAL if alerts else _flag(findings),
        reader=job.accepted_by,
        measurements=tuple(measurements(findings)),
    )


def _flag(findings: Findings) -> Flag | None:
    """A study that shows nothing is called normal only if both sides were assessed."""
    sides = findings.sides.values()
    if any(found.possible_effusion_ml or finding.value(found, "ml") for finding in ABNORMAL for found in sides):
        return Flag.ABNORMAL
    return Flag.NORMAL if all(found.effusion_status is Status.NONE_DETECTED for found in sides) else None
