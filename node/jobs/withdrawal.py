"""Takes back a published result, such as one that is wrong or that was filed under the wrong patient.

The job stays, with its findings and the reason, so that whoever saw the result can learn what became of it.
"""

import logging

from sqlalchemy.orm import Session

from pleura.node.jobs.actions import Declined, checked_reason
from pleura.node.jobs.comparisons import note_course_changed
from pleura.node.jobs.deliveries import update_deliveries
from pleura.node.jobs.lifecycle import finish, newest_job, notify
from pleura.node.storage.quality import update_quality
from pleura.node.storage.tables import OPEN, Job, State, now

log = logging.getLogger(__name__)

LONGEST_REASON = 500


def why_not_withdraw(job: Job) -> str | None:
    if not job.published_at:
        return f"Job {job.id} has no result: it is {job.state.replace('_', ' ')}."
    if job.withdrawn_at:
        return f"The result of job {job.id} is withdrawn already."
    if job.replaced_by_id:
        return f"The result of job {job.id} was replaced by that of job {job.replaced_by_id}; withdraw that one."
    return None


def withdraw(session: Session, job: Job, reason: str, actor: str) -> None:
    """Withdraw the job's result, or raise `Declined`. The reason may name a patient, so it is never logged."""
    if objection := why_not_withdraw(job):
        raise Declined(objection)
    job.withdrawal_reason = reason = checked_reason(reason, "the withdrawal", LONGEST_REASON)
    job.state, job.reason, job.withdrawn_at = State.WITHDRAWN, reason, now()
    job.finished_at = job.finished_at or now()
    job.series.idle_since = job.series.idle_since or now()  # Files that were kept for a destination can now expire.
    job.record("withdrawn", reason, actor=actor)
    log.info("Job %d: withdrawn", job.id)
    note_course_changed(session, job.series.study)
    update_deliveries(session, job)
    notify(session, job, "withdrawn")
    _stop_replacement(session, job)
    update_quality(session, [job.series.study_id])


def _stop_replacement(session: Session, job: Job) -> None:
    """End a newer job of the same series, which would otherwise bring the result back a moment later."""
    newer, study = newest_job(session, job.series), job.series.study
    if newer and newer.state in OPEN:
        finish(
            session, newer, State.PASSED_OVER, f"The result of job {job.id}, which it was to replace, was withdrawn."
        )
        study.lease, study.changed = None, True  # Without its lease, a worker can't store an outcome for it.
