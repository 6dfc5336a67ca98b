"""Deletes the images and result files that no job needs any more, and erases the studies whose findings are too old."""

from datetime import timedelta

from sqlalchemy import Select, exists, select, update

from pleura.node.intake.spool import Spool
from pleura.node.jobs.erasure import delete_rows
from pleura.node.jobs.waiting_segs import has_waiting_seg
from pleura.node.search.queries import is_reviewed, result_stands
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import (
    NODE,
    UNFINISHED,
    Delivery,
    Fetch,
    Instance,
    Job,
    Series,
    State,
    Study,
    TransferState,
    now,
)

BATCH = 20


def delete_expired(database: Database, spool: Spool, settings: Settings) -> None:
    """Delete the files of series that have been idle for `keep_images_hours`. The rows stay. Hold `locked_spool`.

    Reviewed series stay for as long as they fit in `keep_reviewed_gb`.
    """
    hours = settings.spool.keep_images_hours
    needed = exists().where(Job.series_id == Series.id, Job.state.in_(UNFINISHED))
    expired = select(Series).where(
        Series.idle_since <= now() - timedelta(hours=hours), ~needed, ~has_waiting_seg(Series.study_id)
    )
    reviewed = _reviewed_result().exists()
    unwanted = [*database.column(expired.where(~reviewed).with_only_columns(Series.id).limit(BATCH))]
    unwanted += _beyond_quota(database, spool, settings, expired.where(reviewed))[:BATCH]
    for series_id in unwanted:
        # Clear the references, then delete the files, then mark the series. After a crash all three are repeated.
        with database.write() as session:
            if not (series := session.scalar(expired.where(Series.id == series_id))):
                continue
            session.execute(update(Instance).filter_by(series_id=series_id).values(digest=None))
            jobs = session.scalars(select(Job).filter_by(series_id=series_id).order_by(Job.id)).all()
            for job in jobs:
                if job.state not in (State.UNDELIVERED, State.HELD):
                    job.folder = None
        spool.purge(series.identity, keep_results=[job.folder for job in jobs if job.folder])
        with database.write() as session:
            session.execute(update(Series).filter_by(id=series_id).values(idle_since=None, kept_bytes=None))
            when = f"after {hours:g} h" if series.kept_bytes is None else "which were kept because it was reviewed"
            session.get_one(Job, jobs[-1].id).record("deleted", f"its images, {when}", actor=NODE)


def _reviewed_result() -> Select[int]:
    """Build the subquery for a series' result, if that stands and is reviewed."""
    return select(Job.id).where(Job.series_id == Series.id, result_stands(), is_reviewed())


def _beyond_quota(database: Database, spool: Spool, settings: Settings, reviewed: Select[Series]) -> list[int]:
    """Return the `reviewed` series that can't be kept, the least valuable first, and note the size of the others.

    A corrected series is worth more than an accepted one, and a newer one more than an older one.
    """
    is_corrected = _reviewed_result().where(Job.correction_id.is_not(None)).exists()
    ranked = reviewed.with_only_columns(Series.id, Series.identity, Series.kept_bytes)
    with database.read() as session:
        rows = session.execute(ranked.order_by(is_corrected.desc(), Series.idle_since.desc(), Series.id.desc())).all()
    sizes = {number: known or spool.size_bytes(identity) for number, identity, known in rows}
    # They give way before the disk is so full that new images are turned away.
    room_bytes = min(
        settings.spool.keep_reviewed_bytes, sum(sizes.values()) + spool.free_bytes() - 2 * spool.reserve_bytes
    )
    beyond, newly_kept = [], []
    for number, identity, known in rows:
        if sizes[number] <= room_bytes and (known or spool.images(identity)):
            room_bytes -= sizes[number]
            if not known:
                newly_kept.append({"id": number, "kept_bytes": sizes[number]})
        else:
            beyond.append(number)
    if newly_kept:
        with database.write() as session:
            session.execute(update(Series), newly_kept)
    return beyond[::-1]


def erase_expired(database: Database, settings: Settings) -> int:
    """Erase some studies that have been idle for `keep_findings_days`, and return their count. Hold `locked_spool`."""
    if (days := settings.spool.keep_findings_days) is None:
        return 0
    oldest = now() - timedelta(days=days)
    is_owed = exists().where(Delivery.job_id == Job.id, Delivery.state == TransferState.PENDING)
    is_recent = (Job.finished_at > oldest) | (Job.withdrawn_at > oldest)
    is_needed = Job.state.in_([*UNFINISHED, State.UNDELIVERED]) | is_recent | is_owed
    needed = exists().where(Series.study_id == Study.id, Job.series_id == Series.id, is_needed)
    being_fetched = exists().where(Fetch.study_uid == Study.uid, Fetch.finished_at.is_(None))
    expired = select(Study.id).where(Study.received_at <= oldest, ~needed, ~being_fetched).limit(BATCH)
    if not database.column(expired):
        return 0
    with database.write() as session:
        if study_ids := session.scalars(expired).all():
            delete_rows(session, study_ids, f"findings, after {days} days", NODE, is_requested=False)
    return len(study_ids)
