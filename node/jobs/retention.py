"""Deletes the images and results that no job needs any more. The rows stay."""

from datetime import timedelta

from sqlalchemy import exists, select, update

from pleura.node.intake.spool import Spool
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import UNFINISHED, Instance, Job, Series, State, now

BATCH = 20


def delete_expired(database: Database, spool: Spool, settings: Settings) -> None:
    """Call this only from the thread that indexes, so that no image can join a series while its folder is deleted."""
    hours = settings.spool.keep_images_hours
    needed = exists().where(Job.series_id == Series.id, Job.state.in_(UNFINISHED))
    expired = select(Series).where(Series.idle_since <= now() - timedelta(hours=hours), ~needed)
    for series_id in database.column(expired.with_only_columns(Series.id).limit(BATCH)):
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
            session.get_one(Series, series_id).idle_since = None
            session.get_one(Job, jobs[-1].id).record("deleted", f"its images, after {hours:g} h", actor="pleura")
