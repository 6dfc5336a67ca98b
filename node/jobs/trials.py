"""Hands out the studies on which candidate weights are to be tried. A trial touches no job and no delivery."""

from datetime import timedelta

from sqlalchemy import delete, exists, select, update

from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Instance, Job, QualityEntry, Review, Series, Trial, TrialState, now


def claim_trial(database: Database, settings: Settings, models: str) -> Trial | None:
    """Take a live or reviewed study that has its images and lacks a trial of `models`: reviewed, then newest, first."""
    abandoned = (Trial.state == TrialState.RUNNING) & (
        Trial.started_at < now() - timedelta(seconds=2 * settings.workers.job_timeout_s)
    )
    is_taken = exists().where(Trial.job_id == Job.id, Trial.models == models, ~abandoned)
    lacks_images = exists().where(Instance.series_id == Job.series_id, Instance.current(), Instance.digest.is_(None))
    is_reviewed = QualityEntry.review != Review.UNREVIEWED
    due = select(Job.id).join(QualityEntry, QualityEntry.job_id == Job.id)
    due = due.where(Job.series_id.in_(select(Series.id).where(Series.has_files())), QualityEntry.models != models)
    due = due.where(QualityEntry.is_live | is_reviewed, ~is_taken, ~lacks_images)
    due = due.order_by(is_reviewed.desc(), Job.id.desc()).limit(1)
    if not database.column(due):
        return None
    with database.write() as session:
        if not (job_id := session.scalar(due)):
            return None
        session.execute(delete(Trial).filter_by(job_id=job_id, models=models))
        session.add(trial := Trial(job_id=job_id, models=models))
    return trial


def end_trial(database: Database, trial: Trial, state: TrialState, **values: object) -> None:
    """Store the outcome, unless the trial has one already or its study was erased."""
    with database.write() as session:
        running = update(Trial).filter_by(job_id=trial.job_id, models=trial.models, state=TrialState.RUNNING)
        session.execute(running.values(state=state, **values))


def put_back(database: Database, trial: Trial) -> None:
    """Give up a trial that has no outcome yet, so that it is claimed again."""
    with database.write() as session:
        session.execute(delete(Trial).filter_by(job_id=trial.job_id, models=trial.models, state=TrialState.RUNNING))
