"""The routes that withdraw a result and that erase a study or a patient. Each docstring here is shown at /docs."""

from typing import Annotated

from fastapi import APIRouter, Form, Query
from typing_extensions import TypedDict

from pleura.node.export import summaries
from pleura.node.export.summaries import JobSummary, documented
from pleura.node.jobs import actions, erasure, withdrawal
from pleura.node.jobs.erasure_extent import Preview, Scope, preview
from pleura.node.web.access import Operator, Reader
from pleura.node.web.listing import ONLY_A_FORM
from pleura.node.web.site import Here, JobId

router = APIRouter(prefix="/api", tags=["Withdrawing and erasing"])
SCOPE = "`study` for the job's study, or `patient` for all studies of its patient."


@documented
class Erased(TypedDict):
    """What an erasure has deleted."""

    jobs: list[int]


@router.post("/jobs/{job_id}/withdraw", dependencies=ONLY_A_FORM)
def withdraw(
    site: Here, caller: Reader, job_id: JobId, reason: Annotated[str, Form(description="Why, in a line of text.")]
) -> JobSummary:
    """Take the result back. It leaves every history, cohort and comparison, and the destinations are told."""
    with site.database.write() as session:
        job = actions.get_job(session, job_id)
        withdrawal.withdraw(session, job, reason, caller.actor)
        return summaries.job_summary(job)


@router.get("/jobs/{job_id}/erasure")
def preview_erasure(
    site: Here, caller: Operator, job_id: JobId, scope: Annotated[Scope, Query(description=SCOPE)]
) -> Preview:
    """What erasing would delete. This changes nothing."""
    with site.database.write() as session:
        return preview(session, job_id, scope, caller.actor)


@router.post("/jobs/{job_id}/erase", dependencies=ONLY_A_FORM)
def erase(
    site: Here,
    caller: Operator,
    job_id: JobId,
    scope: Annotated[Scope, Form(description=SCOPE)],
    patient_id: Annotated[str, Form(description="The ID of the job's patient, as a confirmation.")] = "",
) -> Erased:
    """Delete the images, results and rows for good. What was delivered to other systems stays there."""
    with site.database.read() as session:
        if patient_id.strip() != actions.get_job(session, job_id).series.study.patient_id:
            raise actions.Declined(f"That is not the ID of the patient of job {job_id}, so nothing was erased.")
    return {"jobs": erasure.erase(site.settings, site.database, site.spool, job_id, scope, caller.actor)}
