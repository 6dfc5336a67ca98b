"""Finds entries of the audit trail, which are the events that have an actor."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time

from sqlalchemy import ColumnElement, Select, func, or_, select
from sqlalchemy.orm import Session

from pleura.node.storage.tables import Event, Job, Series, Study

LISTS_JOBS = ("listed", "erased")
"""The kinds of entry that belong to no one job, and end in the numbers of several."""
LISTED_JOBS = re.compile(r"jobs ([\d ]+)")
EXPORTED_RANGE = re.compile(r"from (\d+) to (\d+)")


@dataclass(frozen=True)
class AuditFilters:
    since: date | None = None
    until: date | None = None
    """`since` and `until` are the first and the last day to include, in this machine's time zone."""
    user: str | None = None
    """A user or an AE title, with or without its `@address`."""
    study: str | None = None
    """A Study Instance UID or an accession number."""


def entries() -> Select[Event]:
    return select(Event).where(Event.actor.is_not(None))


def find_entries(session: Session, filters: AuditFilters, limit: int, before: int | None = None) -> Sequence[Event]:
    """Return the matching entries, newest first. With `before`, only those with a lower number."""
    found = entries().where(Event.id < before) if before else entries()
    if filters.since:
        found = found.where(Event.at >= _moment(filters.since, time.min))
    if filters.until:
        found = found.where(Event.at <= _moment(filters.until, time.max))
    if filters.user:
        is_same = func.lower(Event.actor) == func.lower(filters.user)
        found = found.where(is_same | Event.actor.istartswith(f"{filters.user}@", autoescape=True))
    if filters.study:
        found = found.where(_concerns(session, filters.study))
    return session.scalars(found.order_by(Event.id.desc()).limit(limit)).all()


def jobs_named_by(event: Event) -> list[int]:
    if event.job_id:
        return [event.job_id]
    listed = LISTED_JOBS.search(event.detail) if event.kind in LISTS_JOBS else None
    return list(map(int, listed[1].split())) if listed else []


def _moment(day: date, time_of_day: time) -> datetime:
    """The first and last days of the calendar have no time in UTC in every zone."""
    return datetime.combine(min(max(day, date(1970, 1, 2)), date(9999, 1, 1)), time_of_day).astimezone(UTC)


def _concerns(session: Session, study: str) -> ColumnElement[bool]:
    """An export states only the range of its jobs, so each export that may have held the study counts."""
    jobs = select(Job.id, Study.uid).join(Series, Job.series).join(Study)
    rows = session.execute(jobs.where((Study.uid == study) | (Study.accession == study))).all()
    job_ids, uids = {job_id for job_id, _ in rows}, {study, *(uid for _, uid in rows)}
    exports = [
        number
        for number, detail in session.execute(select(Event.id, Event.detail).filter_by(kind="exported"))
        if (ends := EXPORTED_RANGE.search(detail)) and any(int(ends[1]) <= each <= int(ends[2]) for each in job_ids)
    ]
    words = Event.detail + " "
    return or_(
        Event.job_id.in_(job_ids),
        Event.id.in_(exports),
        *(Event.kind.in_(LISTS_JOBS) & words.contains(f" {job_id} ") for job_id in job_ids),
        *((Event.kind == "submitted") & words.contains(f" {uid} ", autoescape=True) for uid in uids),
    )
