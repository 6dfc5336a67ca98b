"""Erases all that the node holds about a study or a patient, on request.

The rows go first, in one transaction, which also leaves an `ErasedJob` for each job. `sweep` then removes the files and
what SQLite's own files still hold. The scheduler calls it too, so an erasure that was interrupted is finished.
"""

import logging
import sqlite3
from collections.abc import Collection, Sequence
from datetime import timedelta

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from pleura.node.audit import outbox
from pleura.node.durable import remove_folder
from pleura.node.intake.spool import Spool
from pleura.node.jobs.actions import Declined, get_job
from pleura.node.jobs.comparisons import note_course_changed
from pleura.node.jobs.erasure_extent import Scope, find_extent
from pleura.node.jobs.identify import digest
from pleura.node.jobs.indexing import index_arrivals
from pleura.node.jobs.owed import RETRACTIONS
from pleura.node.settings import Settings
from pleura.node.storage import sqlite_files
from pleura.node.storage.database import Database
from pleura.node.storage.deleting import delete_studies, study_uids
from pleura.node.storage.lock import locked_spool
from pleura.node.storage.tables import Delivery, ErasedJob, Event, Fetch, Job, Series, TransferState, now

log = logging.getLogger(__name__)

SWEEPS = 10
"""A worker or a delivery that was under way may still write a file, so the sweep is repeated for some minutes."""


class Unswept(Declined):
    """An erasure has deleted its rows, and some of its data is still on the disk."""


def erase(settings: Settings, database: Database, spool: Spool, job_id: int, scope: Scope, actor: str) -> list[int]:
    """Erase the job's study or patient, and return the numbers of the erased jobs. Raises `Declined` or `Unswept`."""
    with locked_spool(settings):
        index_arrivals(spool, database)  # Acknowledged images may be the patient's too.
        with database.write() as session:
            studies = find_extent(session, get_job(session, job_id).series.study, scope).studies
            study_ids = [each.id for each in studies]
            _check_nothing_is_awaited(session, study_ids)
            for study in studies:
                note_course_changed(session, study)
            job_ids = delete_rows(session, study_ids, f"a {scope}", actor, is_requested=True)
        if trouble := sweep(settings, database, spool):
            raise Unswept(f"The rows are erased, but {trouble}. `pleura serve` keeps trying.")
    return job_ids


def _check_nothing_is_awaited(session: Session, study_ids: Collection[int]) -> None:
    fetches = select(Fetch.id).where(Fetch.study_uid.in_(study_uids(session, study_ids)))
    if session.scalar(fetches.where(Fetch.state == TransferState.RUNNING)):
        raise Declined("The node is fetching this study or its prior from an archive; erase it once that has ended.")
    pending = select(Delivery).join(Job).join(Series).where(Delivery.state == TransferState.PENDING)
    retractions = pending.where(Series.study_id.in_(study_ids), Delivery.item.in_([*RETRACTIONS, "withdrawn"]))
    if unsent := session.scalar(retractions.limit(1)):
        raise Declined(
            f"Nothing was erased, since {unsent.destination} has yet to learn that the result of job {unsent.job_id} "
            "no longer stands. Erase once it has, or take that destination out of the settings and restart the node."
        )


def was_erased(session: Session, study_uid: str) -> bool:
    """Whether a user has ever erased a study with this UID."""
    return bool(session.scalar(select(exists().where(ErasedJob.study_digest == digest(study_uid)))))


def delete_rows(
    session: Session, study_ids: Collection[int], what: str, actor: str, *, is_requested: bool
) -> list[int]:
    """Delete the studies' rows, leave their files to `sweep`, and return the numbers of their jobs.

    Unless the erasure `is_requested`, it is swept once, rewrites no database, and bars no later fetch.
    """
    jobs = session.scalars(select(Job).join(Series).where(Series.study_id.in_(study_ids)).order_by(Job.id)).all()
    job_ids = [job.id for job in jobs]
    for job in jobs:
        erased = ErasedJob(id=job.id, series=job.series.identity, delivered_as=job.name, sweeps=SWEEPS - 1)
        if is_requested:
            erased.sweeps, erased.study_digest = 0, digest(job.series.study.uid)
        session.add(erased)
    detail = f"{what}: jobs {' '.join(map(str, job_ids))}"
    # It is written before any event is deleted, or SQLite would give it the number of a deleted one.
    session.add(Event(kind="erased", detail=detail, actor=actor))
    session.flush()
    outbox.fill(session)
    delete_studies(session, study_ids)
    log.info("Erased %s", detail)
    return job_ids


def sweep(settings: Settings, database: Database, spool: Spool) -> str | None:
    """Remove what is left of erased jobs, where that is due. Return why it failed, or None. Hold `locked_spool`."""
    due = select(ErasedJob).where(ErasedJob.due_at <= now())
    if not (erased := database.column(due)):
        return None
    trouble = None
    try:
        _remove_files(settings, database, spool, erased)
        if database.is_sqlite:
            sqlite_files.drop_deleted_data(database.file, rewrite=any(each.sweeps == 0 for each in erased))
    except (OSError, sqlite3.OperationalError) as error:
        # An OSError's own text has a path, and so a study's UID.
        trouble = f"not all of the data has left the disk ({getattr(error, 'strerror', None) or error})"
        log.error("An erasure is unfinished: %s", trouble)
    with database.write() as session:
        for each in erased:
            session.add(each)
            each.sweeps += not trouble
            each.due_at = now() + timedelta(seconds=60 if trouble else 2**each.sweeps)
            if each.sweeps == SWEEPS:
                each.series = each.delivered_as = each.due_at = None
    return trouble


def _remove_files(settings: Settings, database: Database, spool: Spool, erased: Sequence[ErasedJob]) -> None:
    for series in {each.series for each in erased if each.series}:
        if not database.column(select(exists().where(Series.identity == series)))[0]:  # It may have been sent anew.
            spool.purge(series, keep_results=())
    if names := {each.delivered_as for each in erased if each.delivered_as}:
        for folder in [each for each in settings.default_folder.glob("*/*") if each.name in names]:
            is_alone = [*folder.parent.iterdir()] == [folder]
            remove_folder(folder.parent if is_alone else folder)
