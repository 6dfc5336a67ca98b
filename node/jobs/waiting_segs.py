"""Resumes the jobs of SEGs that had to wait: for the result that they correct, or for its images from an archive.

A worker leaves such a job waiting with no outcome, and gives one of the reasons below.
"""

from sqlalchemy import ColumnElement, SQLColumnExpression, exists, func, select
from sqlalchemy.orm import Session, aliased

from pleura.node.jobs.actions import submit
from pleura.node.jobs.lifecycle import finish, reopen
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import NODE, OPEN, Event, Fetch, Job, Series, State, Study

MODALITY = "SEG"
AWAITS_RESULT = "The SEG waits until the node has finished with the images of its study."
NEEDS_IMAGES = "The images that the SEG was drawn on have been deleted."
BEING_FETCHED = "The SEG waits for its images, which the node is fetching from an archive."
FETCHING = "fetching"


def is_busy_with(study_uid: SQLColumnExpression[str] | str) -> ColumnElement[bool]:
    """The condition that images of the study are being analysed. A viewer may have respelt the patient's name."""
    job, series, study = aliased(Job), aliased(Series), aliased(Study)
    of_study = study.uid == study_uid, series.study_id == study.id, job.series_id == series.id
    return exists().where(*of_study, job.state.in_(OPEN), series.modality != MODALITY)


def is_fetching(study_uid: SQLColumnExpression[str] | str) -> ColumnElement[bool]:
    return exists().where(Fetch.study_uid == study_uid, Fetch.finished_at.is_(None))


def has_waiting_seg(study_id: SQLColumnExpression[int]) -> ColumnElement[bool]:
    job, series = aliased(Job), aliased(Series)
    of_study = series.study_id == study_id, job.series_id == series.id
    return exists().where(*of_study, job.state.in_(OPEN), series.modality == MODALITY)


def resume_waiting_segs(database: Database, settings: Settings) -> None:
    waiting = select(Job).join(Series).join(Study).where(Job.state == State.WAITING, Job.next_state.is_(None))
    due = waiting.where(Study.lease.is_(None), ~Study.changed, ~is_busy_with(Study.uid), ~is_fetching(Study.uid))
    if not database.column(due.limit(1)):
        return
    with database.write() as session:
        for job in session.scalars(due.order_by(Job.id)).all():
            if job.reason == NEEDS_IMAGES:
                _fetch_images(session, job, settings)
            else:
                reopen(job)


def _fetch_images(session: Session, job: Job, settings: Settings) -> None:
    """Ask each archive once. A retry of the refused job asks them all again."""
    events = select(Event.detail).filter_by(job_id=job.id)
    ended = events.where(Event.kind.in_([State.REFUSED, State.PASSED_OVER])).with_only_columns(func.max(Event.id))
    asked = session.scalars(events.where(Event.kind == FETCHING, Event.id > (session.scalar(ended) or 0))).all()
    if archive := next((name for name in settings.archives if f"from {name}" not in asked), None):
        submit(session, archive, [job.series.study.uid], NODE)
        job.record(FETCHING, f"from {archive}")
        job.reason = BEING_FETCHED
    else:
        cause = "No archive gave them (see `pleura jobs fetches`)" if asked else "The node has no archive to ask"
        remedy = f"send the series again, and then use `pleura jobs retry {job.id}`"
        finish(session, job, State.REFUSED, f"{NEEDS_IMAGES} {cause}; {remedy}.")
