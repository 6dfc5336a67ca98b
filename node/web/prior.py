"""The prior's slice beside today's, on a job's page."""

from dataclasses import dataclass
from typing import Self

from fastapi import APIRouter, HTTPException, Response
from sqlalchemy.orm import Session

from pleura.node.export.summaries import JobSummary
from pleura.node.findings import Findings
from pleura.node.results.thumbnails import SideBySide, is_worth_comparing
from pleura.node.storage.thumbnails import thumbnails_of
from pleura.node.web.access import Viewer
from pleura.node.web.site import Here, JobId

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class PriorCard:
    findings: Findings
    caption: str
    prior_url: str
    today_url: str

    @classmethod
    def of(cls, session: Session, job: JobSummary) -> Self | None:
        findings = Findings.from_json(job["result"]) if job["result"] else None
        if not findings or not findings.prior_job or not is_worth_comparing(findings):
            return None
        prior, today = thumbnails_of(session, findings.prior_job), thumbnails_of(session, job["id"])
        if not (slices := SideBySide.choose(prior, today)):
            return None
        prior_url = f"/jobs/{findings.prior_job}/thumbnails/{prior.index(slices.prior)}"
        return cls(findings, slices.caption, prior_url, f"/jobs/{job['id']}/thumbnails/{today.index(slices.today)}")


@router.get("/jobs/{job_id}/thumbnails/{index}")
def thumbnail(site: Here, caller: Viewer, job_id: JobId, index: int) -> Response:
    with site.database.read() as session:
        thumbnails = thumbnails_of(session, job_id)
    if index not in range(len(thumbnails)):
        raise HTTPException(404, f"Job {job_id} has no such picture.")
    site.audit.opened(job_id, caller.actor)
    return Response(thumbnails[index].jpeg, media_type="image/jpeg")
