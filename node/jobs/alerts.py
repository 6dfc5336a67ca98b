"""Records the alerts that a published result raises, and tells the webhooks of those that are new for its study."""

from datetime import date, timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.findings import Findings, Size, sizes
from pleura.node.findings.alerts import Alert, raised_alerts
from pleura.node.grouping import grouped
from pleura.node.jobs.lifecycle import notify
from pleura.node.search.course import Courses
from pleura.node.settings import Settings
from pleura.node.storage.tables import Delivery, Job, Series, TransferState


def first_recent_date(settings: Settings, today: date | None = None) -> str:
    return f"{(today or date.today()) - timedelta(days=settings.analysis.old_after_days):%Y%m%d}"


def is_old(job: Job, settings: Settings, today: date | None = None) -> bool:
    """Judge by the study's date too, since a PACS that prefetches priors sends them just like new studies."""
    return job.fetched or "" < job.series.study.date < first_recent_date(settings, today)


def raise_alerts(session: Session, job: Job, courses: Courses, settings: Settings) -> None:
    """Apply the rules to the result with its present comparison. Call this again when that may have changed."""
    result = courses.present(job.id, job.result or {})
    findings = Findings.from_json(result)
    alerts = raised_alerts(findings, settings.alerts)
    recorded = {(each["rule"], each["side"]) for each in job.alerts or ()}
    job.alerts = [dict(each) for each in alerts]
    if is_old(job, settings):
        return
    for alert in alerts:
        if (alert["rule"], alert["side"]) not in recorded:
            job.record("alert", f"{alert['rule']}: {alert['text']}")
    notices = _earlier_notices(session, job)
    if sizes.fluid_rank(findings) == sizes.rank(Size.LARGE):
        informed = [each.destination for each in notices if each.item == "large_effusion"]
        notify(session, job, "large_effusion", skip=informed, result=result)
    if alerts:
        # Each webhook counts by itself, since one that waits for acceptance may have missed what the others heard.
        by_webhook = grouped(notices, lambda each: each.destination)
        informed = [name for name, heard in by_webhook.items() if _tell_all(heard, alerts)]
        notify(session, job, "alert", skip=informed, result=result, alerts=alerts)


def _tell_all(notices: list[Delivery], alerts: list[Alert]) -> bool:
    told = {(alert["rule"], alert["side"]) for each in notices for alert in (each.notice or {}).get("alerts", ())}
    return all((each["rule"], each["side"]) in told for each in alerts)


def _earlier_notices(session: Session, job: Job) -> list[Delivery]:
    """Return the notices of the job's study, except those that were cancelled or whose result was withdrawn."""
    notices = select(Delivery).join(Job).join(Series).where(Series.study_id == job.series.study_id)
    holds = Delivery.state != TransferState.CANCELLED, Job.withdrawn_at.is_(None)
    return list(session.scalars(notices.where(Delivery.item.in_(["large_effusion", "alert"]), *holds)))
