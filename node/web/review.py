"""The routes by which a reader accepts or corrects a result. Each docstring of a route is shown at /docs."""

from dataclasses import dataclass
from typing import Self

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.export import summaries
from pleura.node.export.summaries import JobSummary
from pleura.node.findings import Findings
from pleura.node.jobs import actions, review
from pleura.node.jobs.actions import Declined
from pleura.node.search import queries
from pleura.node.storage.tables import Correction, Job
from pleura.node.web.access import Reader, Viewer
from pleura.node.web.site import Here, JobId
from pleura.node.web.viewer.edits import EditedVolume, Edits, edited_volumes, rejectable, removed_parts

router = APIRouter(tags=["Review"])


class CorrectionRequest(Edits):
    """What to take out of a result, and what the reader says of the rest."""

    accept: bool = False
    """Accept the corrected result too."""
    overrule: bool = False
    """Correct the result although it has been accepted."""


@router.post("/api/jobs/{job_id}/accept")
def accept(site: Here, caller: Reader, job_id: JobId) -> JobSummary:
    """Agree with the result as it is. This needs no images. 409 if a newer result has come or is coming.

    Gives the job that holds the accepted result. That is a new one if a correction now gets its verified report.
    """
    with site.database.write() as session:
        job = actions.get_job(session, job_id)
        return summaries.job_summary(review.accept_and_verify(session, job, caller.user, caller.actor))


@router.post("/api/jobs/{job_id}/preview")
def preview(site: Here, caller: Reader, job_id: JobId, edits: Edits) -> dict[str, EditedVolume]:
    """The volume that each changed segment would have after these edits, by its name. This changes nothing."""
    site.audit.opened(job_id, caller.actor)
    return edited_volumes(site.slice_cache.slices(job_id), edits)


@router.post("/api/jobs/{job_id}/correct")
def correct(site: Here, caller: Reader, job_id: JobId, asked: CorrectionRequest) -> JobSummary:
    """Remove parts and reject findings, in one replacement of the result. Gives the job that will make it.

    409 if another reader got there first. 410 once the images are deleted; the result can then be withdrawn.
    """
    if not asked.remove and not asked.reject:
        raise Declined("Name a part to remove or a finding to reject.")
    slices = site.slice_cache.slices(job_id)
    labels = slices.parts.label_map(without=removed_parts(slices, asked))
    with site.database.write() as session:
        job = actions.get_job(session, job_id)
        if job.accepted_at and not asked.overrule and not job.replaced_by_id:
            raise Declined(f"{job.accepted_by or 'A reader'} has accepted this result in the meantime.")
        new = review.correct(
            session, job, labels, caller.user, caller.actor, accepted=asked.accept, reasons=asked.reasons
        )
        return summaries.job_summary(new)


@router.get("/jobs/{job_id}/next", include_in_schema=False)
def next_unreviewed(site: Here, caller: Viewer, job_id: JobId) -> Response:
    with site.database.read() as session:
        found = queries.next_unreviewed(session, job_id)
    return RedirectResponse(f"/jobs/{found}" if found else "/?review=unreviewed", 303)


@dataclass(frozen=True)
class ReviewPanel:
    """What a job's page needs for the review, besides the job's summary."""

    objection: str
    """Why the result can't be reviewed now, or empty."""
    newer_job_id: int | None
    correction: Correction | None
    """The correction that this job measures."""
    corrected_since: Correction | None
    """The correction that a reader has made of this job's result."""
    rejectable: list[str]
    study_is_corrected: bool
    """The study's current result has a reader's outlines, so Run again offers to discard them."""

    @classmethod
    def of(cls, session: Session, job: Job) -> Self:
        objection = review.objection_to_review(session, job)
        newer = objection.newer_job_id if isinstance(objection, review.Outdated) else None
        return cls(
            str(objection or ""),
            newer,
            session.get(Correction, job.correction_id) if job.correction_id else None,
            session.scalar(select(Correction).filter_by(job_id=newer)) if newer else None,
            rejectable(Findings.from_json(job.result)) if job.result else [],
            actions.corrected_result(session, job) is not None,
        )
