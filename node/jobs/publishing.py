"""Makes a worker's outcomes final, and creates the deliveries, once no more images are likely to arrive."""

import logging
from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, exists, false, or_, select
from sqlalchemy.orm import Session

from pleura.node.findings.alerts import raised_alerts
from pleura.node.jobs import refiling
from pleura.node.jobs.alerts import first_recent_date, is_old, raise_alerts
from pleura.node.jobs.comparisons import note_course_changed, patient_has_open_job
from pleura.node.jobs.deliveries import update_deliveries
from pleura.node.jobs.lifecycle import finish, open_jobs, reopen
from pleura.node.jobs.priors import seek_prior
from pleura.node.search.course import Courses
from pleura.node.search.queries import index_result
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.quality import update_quality
from pleura.node.storage.tables import Job, Series, State, Study, now

log = logging.getLogger(__name__)


def publish_outcomes(database: Database, settings: Settings, moment: datetime, listening_since: datetime) -> int:
    """Publish the studies that are due, and return their count. All images up to `moment` must be indexed."""

    def quiet_for(seconds: float) -> ColumnElement[bool]:
        since = moment - timedelta(seconds=seconds)
        # Nobody could send while the node was down, so that time does not count as a quiet period.
        return Study.received_at <= since if listening_since <= since else false()

    is_incomplete = Job.awaits_more | (Job.awaits_corrections & (Job.next_state == State.DELIVERING))
    awaits_more = exists().where(
        Series.study_id == Study.id, Job.series_id == Series.id, Job.state == State.WAITING, is_incomplete
    )
    # An old study raises no alert, so it can wait for a prior that came with it. Its report is never replaced for one.
    awaits_prior = (Study.date < first_recent_date(settings)) & patient_has_open_job(only_earlier=True)
    has_waited_enough = or_(
        (Study.complete | ~awaits_more & quiet_for(settings.analysis.quiet_s)) & ~awaits_prior,
        quiet_for(settings.analysis.long_wait_s),
    )
    due = select(Study).where(Study.held, ~Study.changed, Study.lease.is_(None), has_waited_enough)
    if not database.column(due.limit(1)):
        return 0
    with database.write() as session:
        studies = session.scalars(due.order_by(Study.date, Study.id).limit(100)).all()
        for study in studies:
            study.held = False
            jobs = open_jobs(session, study)
            has_time = moment - study.received_at < timedelta(seconds=settings.analysis.long_wait_s)
            if has_time and _compare_again(session, jobs, settings):
                continue
            for job in jobs:
                if job.series.refiled_as_id and not (job.requested or job.correction_id):
                    finish(session, job, State.PASSED_OVER, refiling.explain(session, job.series))
                elif job.next_state is State.DELIVERING:
                    _publish(session, job, settings)
                elif job.next_state:
                    finish(session, job, job.next_state, job.reason)
        update_quality(session, [study.id for study in studies])
    return len(studies)


def _compare_again(session: Session, jobs: Sequence[Job], settings: Settings) -> bool:
    """Give a result back to the workers if its prior was published after it was written. Return whether any was.

    That saves the PACS a replacement, but a result that raises an alert must not wait for it.
    """
    results = [job for job in jobs if job.result]
    courses = Courses.of(session, *(job.series.study for job in results))
    outdated = [job for job in results if courses.is_outdated(job)]
    if any(not is_old(job, settings) and raised_alerts(courses.compared(job), settings.alerts) for job in results):
        return False
    for job in outdated:
        job.key = None
        reopen(job)
    return bool(outdated)


def _publish(session: Session, job: Job, settings: Settings) -> None:
    job.state, job.reason, job.published_at = State.DELIVERING, "", now()
    # A recent study is always sent: its images may have been routed here while the node was trying to fetch them.
    job.is_only_a_prior &= job.series.study.date < first_recent_date(settings)
    job.record("published", f"replaces job {job.replaces_id}" if job.replaces_id else "")
    log.info("Job %d: published", job.id)
    if job.replaces_id:
        replaced = session.get_one(Job, job.replaces_id)
        replaced.replaced_by_id = job.id
        replaced.record("replaced", f"by job {job.id}")
        update_deliveries(session, replaced)
    index_result(session, job)
    raise_alerts(session, job, Courses.of(session, job.series.study), settings)
    update_deliveries(session, job)
    note_course_changed(session, job.series.study)
    seek_prior(job, settings)
