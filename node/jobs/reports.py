"""Rows as plain data, for tables and for JSON."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Session

from pleura.node.jobs.tables import Errand, Event, Fetch, Job


def job_summary(job: Job) -> dict[str, Any]:
    series, study = job.series, job.series.study
    return {
        "id": job.id,
        "state": str(job.state),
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
        "created_at": _time(job.created_at),
        "finished_at": _time(job.finished_at),
        "replaces": job.replaces_id,
        "replaced_by": job.replaced_by_id,
        "result": job.result if job.published_at else None,
    }


def job_details(session: Session, job: Job) -> dict[str, Any]:
    return job_summary(job) | {
        "deliveries": [{"destination": one.destination, "item": one.item} | _errand(one) for one in job.deliveries],
        "timeline": [event_summary(event) for event in session.scalars(job.events.select())],
    }


def event_summary(event: Event) -> dict[str, Any]:
    return {"at": _time(event.at), "job": event.job_id, "who": event.actor, "what": event.kind, "detail": event.detail}


def fetch_summary(fetch: Fetch) -> dict[str, Any]:
    return {"archive": fetch.archive, "study_uid": fetch.study_uid} | _errand(fetch)


def _errand(errand: Errand) -> dict[str, Any]:
    return {"state": str(errand.progress), "attempts": errand.attempts, "error": errand.error}


def _time(moment: datetime | None) -> str | None:
    return moment.astimezone().isoformat(timespec="seconds") if moment else None
