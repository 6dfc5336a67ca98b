"""Builds the node's health report from its tables and its spool. The report holds no patient data."""

import shutil
from collections.abc import Collection, Iterable
from datetime import datetime
from statistics import median

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pleura.node.export.summaries import local_time
from pleura.node.health import heartbeats, problems, senders
from pleura.node.health.schema import DestinationHealth, DiskHealth, Health, PeerHealth, SenderHealth, SyslogHealth
from pleura.node.intake.spool import Spool
from pleura.node.settings import Settings
from pleura.node.settings.peers import Archive, Destination, Syslog
from pleura.node.storage.tables import (
    OPEN,
    AuditForwarding,
    AuditMessage,
    Delivery,
    Event,
    Fetch,
    Job,
    KnownSender,
    Probe,
    State,
    TransferState,
    now,
)

RECENT_JOBS = 100
RECENT_REJECTIONS = 5
START_EVENTS = ("sent", "retried", "run again")


def examine(
    session: Session, settings: Settings, spool: Spool, troubles: list[str], counted: Iterable[State] = State
) -> Health:
    """Only counting takes longer as jobs pile up, so a caller that needs no counts passes no states as `counted`."""
    last_job_at = session.scalar(select(Job.created_at).order_by(Job.id.desc()).limit(1))
    alive = heartbeats.alive(session, settings)
    health: Health = {
        "problems": [],
        "troubles": troubles,
        "jobs": {state.value: count_jobs(session, [state]) for state in counted},
        "fetches": session.scalars(select(func.count()).where(Fetch.finished_at.is_(None))).one(),
        "longest_wait_s": _longest_wait_s(session),
        "usual_time_s": _usual_time_s(session),
        "last_job_at": _time(last_job_at),
        "workers": [
            {
                "name": each.name,
                "host": each.host,
                "device": each.device,
                "models": each.models,
                "warning": each.warning,
            }
            for each in alive
        ],
        "workers_down": [
            {
                "host": each.host,
                "device": each.device,
                "cause": heartbeats.cause(each),
                "seen_at": local_time(each.seen_at),
            }
            for each in heartbeats.down(session, [each.name for each in alive])
        ],
        "disk": _disk(spool),
        "destinations": [_destination(session, name, each) for name, each in settings.effective_destinations.items()],
        "archives": [_checked(session, "archive", name, each) for name, each in settings.archives.items()],
        "senders": [_sender(each) for each in senders.recently_heard(session)],
        "syslog": _syslog(session, settings.syslog) if settings.syslog else None,
    }
    health["problems"] = problems.find(session, health)
    return health


def count_jobs(session: Session, states: Collection[State]) -> int:
    return session.scalars(select(func.count()).where(Job.state.in_(states))).one()


def _longest_wait_s(session: Session) -> float:
    """A job's wait counts from when it was last sent, retried or run again, and not from its first image."""
    latest = select(func.max(Event.at)).where(Event.job_id == Job.id, Event.kind.in_(START_EVENTS)).scalar_subquery()
    since = session.scalar(select(func.min(latest)).where(Job.state.in_(OPEN), ~Job.fetched))
    return round((now() - since).total_seconds(), 1) if since else 0


def _usual_time_s(session: Session) -> float | None:
    done = select(Job.created_at, Job.finished_at).where(Job.state.in_([State.DONE, State.HELD]), ~Job.fetched)
    recent = session.execute(done.order_by(Job.id.desc()).limit(RECENT_JOBS))
    times_s = [(end - start).total_seconds() for start, end in recent if end]
    return round(median(times_s), 1) if times_s else None


def _disk(spool: Spool) -> DiskHealth:
    usage = shutil.disk_usage(next(folder for folder in (spool.root, *spool.root.parents) if folder.exists()))
    return {"free_bytes": usage.free, "total_bytes": usage.total, "reserve_bytes": round(spool.reserve_bytes)}


def _sender(sender: KnownSender) -> SenderHealth:
    expected_by = senders.expected_by(sender)
    return {
        "name": sender.name,
        "address": sender.address,
        "heard_at": local_time(sender.heard_at),
        "expected_by": _time(expected_by),
        "silent": expected_by is not None and expected_by < now(),
    }


def _checked(session: Session, role: str, name: str, peer: Archive | Destination | Syslog) -> PeerHealth:
    probe = session.scalar(select(Probe).filter_by(subject=f"{role} {name}")) if peer.check_every_s else None
    return {
        "name": name,
        "kind": peer.kind,
        "error": probe.error if probe else "",
        "checked_at": _time(probe.checked_at) if probe else None,
        "failing_since": _time(probe.failing_since) if probe else None,
    }


def _destination(session: Session, name: str, destination: Destination) -> DestinationHealth:
    pending, rejected, done = (
        select(Delivery).filter_by(state=state, destination=name)
        for state in (TransferState.PENDING, TransferState.REJECTED, TransferState.DONE)
    )
    failing = session.scalar(pending.where(Delivery.error != "").order_by(Delivery.due_at.desc()).limit(1))
    latest = session.scalar(done.order_by(Delivery.due_at.desc()).limit(1))
    checked = _checked(session, "destination", name, destination)
    return {
        **checked,
        "pending": session.scalars(pending.with_only_columns(func.count())).one(),
        "rejected": session.scalars(rejected.with_only_columns(func.count())).one(),
        "rejections": [
            {"job": each.job_id, "item": each.item, "error": each.error}
            for each in session.scalars(rejected.order_by(Delivery.due_at.desc()).limit(RECENT_REJECTIONS))
        ],
        "error": failing.error if failing else checked["error"],
        "last_delivery_at": _time(latest.finished_at) if latest else None,
    }


def _syslog(session: Session, server: Syslog) -> SyslogHealth:
    forwarding = session.scalar(select(AuditForwarding)) or AuditForwarding()
    checked = _checked(session, "syslog", "server", server)
    return {
        **checked,
        "name": f"{server.host}:{server.port}",
        "error": forwarding.error or checked["error"],
        "pending": session.scalars(select(func.count()).select_from(AuditMessage)).one(),
        "last_sent_at": _time(forwarding.sent_at),
    }


def _time(moment: datetime | None) -> str | None:
    return local_time(moment) if moment else None
