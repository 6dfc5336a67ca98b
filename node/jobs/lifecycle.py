"""The changes of a job's state that several steps share."""

import logging
from collections.abc import Collection, Sequence
from datetime import timedelta
from uuid import uuid4

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.jobs.owed import earlier_versions, is_held, is_kept_back, was_sent
from pleura.node.periodic import back_off_s
from pleura.node.settings.peers import Notice
from pleura.node.storage.tables import (
    OPEN,
    ActiveDestination,
    Delivery,
    Job,
    Series,
    State,
    Study,
    Transfer,
    TransferState,
    now,
)

log = logging.getLogger(__name__)

LONGEST_BACK_OFF_S = 60
NOTICE_OF: dict[State, Notice] = {
    State.DONE: "finished",
    State.HELD: "finished",
    State.REFUSED: "finished",
    State.UNDELIVERED: "failed",
    State.FAILED: "failed",
}


def newest_job(session: Session, series: Series) -> Job | None:
    return session.scalar(select(Job).filter_by(series_id=series.id).order_by(Job.id.desc()).limit(1))


def open_jobs(session: Session, study: Study) -> Sequence[Job]:
    jobs = select(Job).join(Series).where(Series.study_id == study.id, Job.state.in_(OPEN)).order_by(Job.id)
    return session.scalars(jobs).all()


def active_destinations(session: Session) -> Sequence[ActiveDestination]:
    return session.scalars(select(ActiveDestination).order_by(ActiveDestination.id)).all()


def next_job(session: Session, published: Job) -> Job:
    """Open a new job for a series whose result is published, since a published job never changes."""
    job = Job(series=published.series, instance_count=published.instance_count, revision=published.revision)
    job.is_only_a_prior = published.is_only_a_prior
    session.add(job)
    return job


def open_replacement(session: Session, job: Job) -> Job:
    """Queue a job that makes a new result from images that are all here, and so waits for no more."""
    new = next_job(session, job)
    new.revision += 1  # The new objects need UIDs of their own.
    reopen(new)
    new.series.study.complete = True
    session.flush()
    return new


def reopen(job: Job, state: State = State.QUEUED) -> None:
    """Open the job again, and mark its study to be queued for a worker."""
    if job.state not in OPEN:
        job.crashes, job.key, job.finished_at = 0, None, None
    if job.state is not State.ANALYSING:
        job.state, job.reason = state, ""
    job.series.study.changed = True


def finish(session: Session, job: Job, state: State, reason: str) -> None:
    job.state, job.reason = state, reason
    job.requested &= state is State.FAILED  # A failed job has not met the request, which holds until it is retried.
    job.finished_at = job.series.idle_since = now()
    job.series.kept_bytes = None
    if not job.published_at:
        job.result = job.folder = job.replaces_id = None
        if state is not State.FAILED:  # Later images reopen the job, and the networks must then draw.
            job.correction_id = job.discards_correction_id = job.accepted_at = job.accepted_by = None
            job.restates_id = None
    job.record(state, reason)
    log.info("Job %d: %s", job.id, f"{state}. {reason}" if reason else state)
    if state in NOTICE_OF:
        notify(session, job, NOTICE_OF[state])


def notify(session: Session, job: Job, event: Notice, skip: Collection[str] = (), **more: object) -> None:
    """Queue a notice for each webhook that asks for the event, except those named in `skip`."""
    notice = {
        "id": str(uuid4()),
        "event": event,
        "job": job.id,
        "state": job.state,
        "reason": job.reason,
        "accession": job.series.study.accession,
        "study_uid": job.series.study.uid,
        "series_uid": job.series.uid,
        "result": job.result,
        **more,
    }
    for destination in active_destinations(session):
        if event not in destination.events or destination.name in skip or is_kept_back(job):
            continue
        delivery = Delivery(destination=destination.name, item=event, notice=notice)
        if job.published_at and is_held(job, destination):
            if not job.withdrawn_at:
                delivery.state = TransferState.HELD
            elif any(was_sent(each, destination.name) for each in earlier_versions(session, job)):
                delivery.notice = notice | {"result": None}
            else:
                continue
        job.deliveries.append(delivery)


def back_off(transfer: Transfer, error: str) -> None:
    transfer.error = error
    transfer.due_at = now() + timedelta(seconds=back_off_s(transfer.attempts, LONGEST_BACK_OFF_S))
