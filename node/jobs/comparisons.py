"""Keeps the reports of recent studies up to date when a prior comes late, changes or goes.

A report whose comparison is out of date is replaced by one that restates it: the same outlines and findings, with
today's comparison. The report of an old study is left alone, since nobody is waiting to read it.
"""

from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, func, select, update
from sqlalchemy.orm import Session, aliased

from pleura.node.jobs.actions import has_images
from pleura.node.jobs.alerts import first_recent_date, is_old, raise_alerts
from pleura.node.jobs.lifecycle import newest_job, open_replacement
from pleura.node.search.course import Courses, prior_to_measure_again
from pleura.node.search.queries import current_results
from pleura.node.series.identity import is_placeholder
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import OPEN, Job, Series, Study, now

BATCH = 100
WAIT_GROWTH = 4


def note_course_changed(session: Session, study: Study) -> None:
    """Have the patient's comparisons checked. Call this when the study's result comes or goes, or its images return."""
    if not is_placeholder(study.patient_id):
        session.execute(update(Study).filter_by(patient_id=study.patient_id).values(course_changed_at=now()))


def patient_has_open_job(*, only_earlier: bool = False) -> ColumnElement[bool]:
    """The condition, in a query of studies, that the node is working on a study with the same patient ID."""
    job, series, study = aliased(Job), aliased(Series), aliased(Study)
    found = exists().where(
        study.patient_id == Study.patient_id, series.study_id == study.id, job.series_id == series.id
    )
    return found.where(job.state.in_(OPEN), *[study.date < Study.date] * only_earlier)


def update_comparisons(database: Database, settings: Settings, moment: datetime) -> None:
    """Bring the alerts up to date, and the recent reports, where a patient's course has changed and then settled."""
    quiet_since = moment - timedelta(seconds=settings.analysis.quiet_s)
    if not database.column(select(Study.id).where(Study.course_changed_at <= quiet_since).limit(1)):
        return
    with database.write() as session:
        settled = select(Study).where(Study.course_changed_at <= quiet_since, ~patient_has_open_job())
        recent_first = Study.date < first_recent_date(settings), Study.course_changed_at.desc()
        studies = session.scalars(settled.order_by(*recent_first).limit(BATCH)).all()
        courses = Courses.of(session, *studies)
        for study in studies:
            jobs = session.scalars(current_results().where(Study.id == study.id)).all()
            for job in jobs:
                raise_alerts(session, job, courses, settings)
            outdated = [job for job in jobs if not is_old(job, settings) and _needs_restating(session, job, courses)]
            if not outdated or _has_waited(session, study, settings, moment):
                study.course_changed_at = None
                for job in outdated:
                    _restate(session, job)


def _needs_restating(session: Session, job: Job, courses: Courses) -> bool:
    prior = prior_to_measure_again(session, courses.compared(job), (job.result or {})["models"])
    may_change = courses.is_outdated(job) or (prior is not None and has_images(session, prior))
    return may_change and bool(job.folder) and has_images(session, job)


def _has_waited(session: Session, study: Study, settings: Settings, moment: datetime) -> bool:
    """Each further replacement waits longer for quiet, so priors that trickle in can't each cause one."""
    restated = select(func.count(Job.restates_id)).join(Series).where(Series.study_id == study.id)
    count = session.scalars(restated).one()
    wait_s = settings.analysis.long_wait_s * WAIT_GROWTH ** (count - 1) if count else 0
    return (moment - (study.course_changed_at or moment)).total_seconds() >= wait_s


def _restate(session: Session, job: Job) -> None:
    new = open_replacement(session, newest_job(session, job.series) or job)
    new.restates_id = job.id if job.accepted_at else job.restates_id or job.id
    new.correction_id = job.correction_id
    new.record("comparing again", f"the result of job {job.id}")
