"""Keeps the audit messages that the syslog server has yet to take.

A message is stored apart from its entry, so that erasing a study during an outage loses no record of who saw it.
"""

import logging
from collections.abc import Sequence

from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from pleura.node.audit.messages import audit_message
from pleura.node.audit.trail import entries, jobs_named_by
from pleura.node.storage.tables import AuditForwarding, AuditMessage, Event, Job, Series, Study

log = logging.getLogger(__name__)

JOBS_AT_ONCE = 5000


def activate(session: Session, source: str | None) -> None:
    """Forward the entries from now on under the name `source`, or carry on doing so. None turns forwarding off."""
    forwarding = session.scalar(select(AuditForwarding))
    if forwarding and source:
        forwarding.source = source
    elif source:
        session.add(AuditForwarding(source=source, last_event_id=session.scalar(select(func.max(Event.id))) or 0))
    elif forwarding:
        session.delete(forwarding)
        if dropped := session.connection().execute(delete(AuditMessage)).rowcount:
            log.warning("The settings no longer name a syslog server, so %d audit messages stay unsent", dropped)


def has_new_entries(session: Session) -> bool:
    last = select(AuditForwarding.last_event_id).scalar_subquery()
    return bool(session.scalar(select(entries().where(Event.id > last).exists())))


def fill(session: Session, limit: int | None = None) -> None:
    """Store the messages for new entries, if forwarding is on. Call it before deleting any entries or studies."""
    if not (forwarding := session.scalar(select(AuditForwarding))):
        return
    new = entries().where(Event.id > forwarding.last_event_id).order_by(Event.id).limit(limit)
    for event in session.scalars(new).all():
        studies: Sequence[Study | None] = _studies(session, jobs_named_by(event)) or [None]
        rows = [{"at": event.at, "xml": audit_message(event, study, forwarding.source)} for study in studies]
        session.execute(insert(AuditMessage), rows)
        forwarding.last_event_id = event.id
    session.flush()


def _studies(session: Session, job_ids: list[int]) -> list[Study]:
    studies = select(Study).join(Series).join(Job, Job.series_id == Series.id).order_by(Job.id)
    batches = (job_ids[start : start + JOBS_AT_ONCE] for start in range(0, len(job_ids), JOBS_AT_ONCE))
    return list(dict.fromkeys(each for batch in batches for each in session.scalars(studies.where(Job.id.in_(batch)))))
