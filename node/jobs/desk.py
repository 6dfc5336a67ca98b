"""What people ask of the node. Each request is written into the audit trail."""

from collections.abc import Collection, Sequence

from sqlalchemy import or_, select
from sqlalchemy.orm import Session, contains_eager

from pleura.node.jobs.lifecycle import newest_job, reopen, successor
from pleura.node.jobs.tables import OPEN, Event, Fetch, Job, Progress, Series, State, Study, now


class Declined(Exception):
    """The text tells the user why, and what to do instead."""


def find_jobs(session: Session, search: str = "", states: Collection[State] = (), limit: int = 50) -> Sequence[Job]:
    """Newest first. `search` is a study or series UID, or part of an accession number, a patient's ID or name."""
    jobs = select(Job).join(Series).join(Study).options(contains_eager(Job.series).contains_eager(Series.study))
    for word in search.replace("^", " ").replace(",", " ").split():
        texts = (Study.accession, Study.patient_id, Study.patient_name)
        jobs = jobs.where(
            or_(Study.uid == word, Series.uid == word, *(text.icontains(word, autoescape=True) for text in texts))
        )
    if states:
        jobs = jobs.where(Job.state.in_(states))
    return session.scalars(jobs.order_by(Job.id.desc()).limit(limit)).all()


def get_job(session: Session, job_id: int) -> Job:
    if not (job := session.get(Job, job_id)):
        raise Declined(f"There is no job {job_id}; `pleura jobs list` shows them.")
    return job


def record_viewing(session: Session, jobs: Sequence[Job], actor: str) -> None:
    if jobs:
        session.add(Event(kind="listed", detail="jobs " + " ".join(str(job.id) for job in jobs), actor=actor))


def retry(session: Session, job: Job, actor: str) -> None:
    """Deliver what is not delivered, or analyse again what was refused or failed. It never replaces a result."""
    undelivered = [delivery for delivery in job.deliveries if delivery.progress is not Progress.DONE]
    if job.state in (State.REFUSED, State.FAILED):
        _check_images_kept(session, job.series)
        reopen(job)
    elif job.state in OPEN:
        raise Declined(f"Job {job.id} is still {job.state}.")
    elif not undelivered:
        raise Declined(f"Job {job.id} is {job.state.replace('_', ' ')}; to get a new result from it, add --again.")
    elif job.state is State.UNDELIVERED:
        job.state, job.finished_at = State.DELIVERING, None
    for delivery in undelivered:
        delivery.progress, delivery.due_at, delivery.finished_at, delivery.error = Progress.PENDING, now(), None, ""
    job.record("retried", actor=actor)


def run_again(session: Session, job: Job, actor: str) -> Job:
    """Analyse this series with the current weights, whatever the study has. Returns the job that will do it."""
    _check_images_kept(session, job.series)
    newest = newest_job(session, job.series) or job
    if newest.state in OPEN:
        raise Declined(f"Job {newest.id}, of the same series, is still {newest.state}.")
    again = successor(session, newest) if newest.published_at else newest
    again.revision, again.requested, again.fetched = newest.revision + 1, True, newest.fetched
    reopen(again)
    again.series.study.complete = True
    again.record("run again", actor=actor)
    session.flush()
    return again


def submit(session: Session, archive: str, study_uids: Collection[str], actor: str) -> int:
    """Returns how many of the studies were not being fetched already."""
    unfinished = set(session.scalars(select(Fetch.study_uid).where(Fetch.finished_at.is_(None))))
    new = [uid for uid in dict.fromkeys(study_uids) if uid not in unfinished]
    for uid in new:
        session.add(Fetch(archive=archive, study_uid=uid))
        session.add(Event(kind="submitted", detail=f"study {uid} from {archive}", actor=actor))
    return len(new)


def _check_images_kept(session: Session, series: Series) -> None:
    if session.scalar(series.instances.select().filter_by(digest=None).limit(1)):
        raise Declined("The images of this series have been deleted; send it again, or use `pleura jobs submit`.")
