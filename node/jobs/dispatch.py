"""Queues each study that has changed, and queues it again if its worker or its queue entry is lost."""

import logging
from datetime import datetime, timedelta
from uuid import uuid4

from dbos import WorkflowStatus
from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from pleura.node.health import heartbeats
from pleura.node.jobs.lifecycle import finish, open_jobs
from pleura.node.jobs.queue import FETCHED, LIVE, Queue
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Fetch, State, Study, TransferState

log = logging.getLogger(__name__)

MAX_CRASHES = 3


def is_busy(database: Database) -> bool:
    """Whether any study is arriving, queued, being analysed, or yet to be published."""
    unsettled = (Study.changed, Study.lease.is_not(None), Study.held)
    return any(database.column(select(Study.id).where(condition).limit(1)) for condition in unsettled)


def queue_studies(database: Database, queue: Queue, settings: Settings, moment: datetime) -> None:
    """Lease and queue the changed studies whose images have paused. All images up to `moment` must be indexed."""
    lull = Study.received_at <= moment - timedelta(seconds=settings.analysis.lull_s)
    being_fetched = exists().where(Fetch.study_uid == Study.uid, Fetch.state == TransferState.RUNNING)
    due = select(Study.id).where(Study.changed, Study.lease.is_(None), lull | Study.complete, ~being_fetched)
    for study_id in database.column(due.order_by(Study.received_at)):
        with database.write() as session:
            study = session.get_one(Study, study_id)
            study.lease = token = str(uuid4())
            jobs = open_jobs(session, study)
            for job in jobs:
                job.state = State.QUEUED
        queue.put(token, study_id, FETCHED if all(job.fetched for job in jobs) else LIVE)


def recover_leases(database: Database, queue: Queue, settings: Settings) -> None:
    """Revoke the leases that no live worker or waiting entry holds, so that their studies are queued again.

    A worker that was wrongly presumed dead can write nothing once its lease is revoked.
    """
    workflows = queue.workflows()
    with database.write() as session:
        alive = {worker.name for worker in heartbeats.alive(session, settings)}
        endings = heartbeats.clear_dead(session, alive)
        wanted = set()
        for study_id, token in session.execute(select(Study.id, Study.lease).where(Study.lease.is_not(None))).all():
            workflow = workflows.get(token or "")
            if workflow and _is_under_way(workflow, alive):
                wanted.add(token)
                continue
            study = session.get_one(Study, study_id)
            study.lease, study.changed = None, True
            if workflow:
                _count_crash(session, study, endings.get(workflow.executor_id or "", "the cause is unknown"))
    # A workflow that has just released its lease is still running, and is deleted in a later round.
    queue.delete(
        [name for name, workflow in workflows.items() if name not in wanted and not _is_running(workflow, alive)]
    )


def _is_running(workflow: WorkflowStatus, alive: set[str]) -> bool:
    return workflow.status == "PENDING" and workflow.executor_id in alive


def _is_under_way(workflow: WorkflowStatus, alive: set[str]) -> bool:
    return workflow.status == "ENQUEUED" or _is_running(workflow, alive)


def _count_crash(session: Session, study: Study, ending: str) -> None:
    jobs = open_jobs(session, study)
    for job in [job for job in jobs if job.state is State.ANALYSING] or jobs:
        job.state = State.QUEUED
        job.crashes += 1
        job.record("worker lost", ending)
        log.warning("Job %d: lost its worker: %s", job.id, ending)
        if job.crashes >= MAX_CRASHES:
            reason = (
                f"The worker crashed {MAX_CRASHES} times on this series (the last time, {ending}); "
                f"see the log, then `pleura jobs retry {job.id}`."
            )
            finish(session, job, State.FAILED, reason)
