"""Takes back a published result, such as one that is wrong or that was filed under the wrong patient.

The job stays, with its findings and the reason, so that whoever saw the result can learn what became of it.
"""

import logging

from sqlalchemy.orm import Session

from pleura.node.jobs.actions import Declined
from pleura.node.jobs.deliveries import update_deliveries
from pleura.node.storage.tables import Job, State, now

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
    reason = " ".join("".join(each if each.isprintable() else " " for each in reason).split())
    if objection := why_not_withdraw(job):
        raise Declined(objection)
    if not 0 < len(reason) <= LONGEST_REASON:
        raise Declined(f"Give the reason for the withdrawal, in at most {LONGEST_REASON} characters.")
    job.withdrawn_at, job.withdrawal_reason = now(), reason
    job.record("withdrawn", reason, actor=actor)
    log.info("Job %d: withdrawn", job.id)
    update_deliveries(session, job)
    job.state, job.reason, job.finished_at = State.WITHDRAWN, "", job.finished_at or now()
