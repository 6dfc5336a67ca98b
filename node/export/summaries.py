"""Converts rows to plain data for tables, pages and JSON. These types are also the API's schema and documentation."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, cast

from pydantic import with_config
from sqlalchemy.orm import Session
from typing_extensions import TypedDict

from pleura.node.findings.alerts import Alert
from pleura.node.search import course
from pleura.node.storage.tables import Delivery, Event, Fetch, Job, Review, State, TransferState

documented = with_config(use_attribute_docstrings=True)


@documented
class JobSummary(TypedDict):
    """The node's work on one series, and its outcome."""

    id: int
    state: State
    reason: str
    """Why the job has no result, or what is delaying it."""
    patient_id: str
    patient_name: str
    accession: str
    study_uid: str
    study_date: str
    """The study's date as YYYYMMDD, or empty."""
    series_uid: str
    series_number: str
    series_description: str
    images: int
    sender: str
    """The AE title or user that sent the latest image, and its address."""
    created_at: str
    """When the first image came, in ISO 8601."""
    finished_at: str | None
    took_s: float | None
    """The seconds from the first image to the job's end. A job with a result ends with its last delivery."""
    replaces: int | None
    """The job whose result this job replaces."""
    replaced_by: int | None
    review: Review | None
    """How far a reader has got with its result. It is null unless that is published, and not replaced or withdrawn."""
    accepted_at: str | None
    accepted_by: str | None
    """The reader who accepted the result. It is null on a node without users."""
    withdrawn_at: str | None
    withdrawal_reason: str | None
    result: dict[str, Any] | None
    """The content of `result.json`, once it is published. Its comparison with the prior is today's."""
    alerts: list[Alert]


@documented
class DeliverySummary(TypedDict):
    """One object, or one notice for a webhook, to one destination."""

    destination: str
    item: str
    state: TransferState
    attempts: int
    error: str
    """Why the latest attempt failed, or empty."""


@documented
class EventSummary(TypedDict):
    """One line of a timeline."""

    at: str
    job: int | None
    who: str | None
    """The user or sender who caused the event. It is null if the node acted by itself."""
    what: str
    detail: str


@documented
class JobDetails(JobSummary):
    """A job, with its deliveries and its timeline."""

    comparison_note: str | None
    """Why the comparison in the published report differs from today's, or why the study is compared with none."""
    deliveries: list[DeliverySummary]
    timeline: list[EventSummary]


def job_summaries(session: Session, jobs: Sequence[Job]) -> list[JobSummary]:
    courses = course.Courses.of(session, *(job.series.study for job in jobs if job.published_at))
    return [_job_summary(job, courses) for job in jobs]


def job_summary(job: Job) -> JobSummary:
    return job_summaries(cast(Session, Session.object_session(job)), [job])[0]


def _job_summary(job: Job, courses: course.Courses) -> JobSummary:
    series, study = job.series, job.series.study
    return {
        "id": job.id,
        "state": job.state,
        "reason": job.reason,
        "patient_id": study.patient_id,
        "patient_name": study.patient_name,
        "accession": study.accession,
        "study_uid": study.uid,
        "study_date": study.date,
        "series_uid": series.uid,
        "series_number": series.number,
        "series_description": series.description,
        "images": job.instance_count,
        "sender": series.sender,
        "created_at": local_time(job.created_at),
        "finished_at": local_time(job.finished_at) if job.finished_at else None,
        "took_s": round((job.finished_at - job.created_at).total_seconds(), 1) if job.finished_at else None,
        "replaces": job.replaces_id,
        "replaced_by": job.replaced_by_id,
        "review": job.review if job.published_at and not job.replaced_by_id and not job.withdrawn_at else None,
        "accepted_at": local_time(job.accepted_at) if job.accepted_at else None,
        "accepted_by": job.accepted_by,
        "withdrawn_at": local_time(job.withdrawn_at) if job.withdrawn_at else None,
        "withdrawal_reason": job.withdrawal_reason,
        "result": courses.present(job.id, job.result) if job.published_at and job.result else None,
        "alerts": cast(list[Alert], job.alerts or []),
    }


def job_details(session: Session, job: Job) -> JobDetails:
    return {
        **job_summary(job),
        "comparison_note": course.comparison_note(session, job) if job.published_at else None,
        "deliveries": [_delivery_summary(delivery) for delivery in job.deliveries],
        "timeline": [event_summary(event) for event in session.scalars(job.events.select())],
    }


def event_summary(event: Event) -> EventSummary:
    return EventSummary(
        at=local_time(event.at), job=event.job_id, who=event.actor, what=event.kind, detail=event.detail
    )


def fetch_summary(fetch: Fetch) -> dict[str, Any]:
    identity = {"archive": fetch.archive, "study_uid": fetch.study_uid}
    return identity | {"state": fetch.state, "attempts": fetch.attempts, "error": fetch.error}


def local_time(moment: datetime) -> str:
    return moment.astimezone().isoformat(timespec="seconds")


def _delivery_summary(one: Delivery) -> DeliverySummary:
    return DeliverySummary(
        destination=one.destination, item=one.item, state=one.state, attempts=one.attempts, error=one.error
    )
