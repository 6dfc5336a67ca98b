"""The JSON API for jobs. Each docstring here is shown at /docs."""

import json
from io import BytesIO
from typing import Annotated, Any, Literal
from zipfile import ZIP_DEFLATED, ZipFile

from fastapi import APIRouter, Form, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse

from pleura.node.export import summaries
from pleura.node.export.summaries import JobDetails, JobSummary
from pleura.node.intake.checksums import check_result, files_of
from pleura.node.jobs import actions
from pleura.node.search import course
from pleura.node.web.access import Operator, Viewer
from pleura.node.web.listing import ONLY_A_FORM, JobFilters, JobList, PageRequest, job_list
from pleura.node.web.site import Here, JobId
from pleura.node.web.viewer import SliceGuide

router = APIRouter(prefix="/api", tags=["Jobs"])
PlaneName = Literal["axial", "coronal", "sagittal"]


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.get("/jobs")
def list_jobs(site: Here, caller: Viewer, asked: Annotated[PageRequest, Query()]) -> JobList:
    """Every series that the node received has a job, also one that was refused or passed over."""
    return job_list(site, caller, asked)


@router.post("/jobs", dependencies=ONLY_A_FORM)
def search_jobs(site: Here, caller: Viewer, asked: Annotated[PageRequest, Form()]) -> JobList:
    """The same with the fields as a form, which keeps a patient's name out of the URL and so out of a proxy's log."""
    return job_list(site, caller, asked)


@router.get("/jobs.csv", **_gives("text/csv"))
def export_jobs(site: Here, caller: Viewer, asked: Annotated[JobFilters, Query()]) -> Response:
    """All jobs that match, with their findings. An apostrophe stands before text that a spreadsheet would alter."""
    rows = actions.export_csv(site.database, asked.search, asked.filters, caller.actor)
    return StreamingResponse(rows, media_type="text/csv", headers=_attachment("pleura-jobs.csv"))


@router.post("/jobs.csv", dependencies=ONLY_A_FORM, **_gives("text/csv"))
def export_a_search(site: Here, caller: Viewer, asked: Annotated[JobFilters, Form()]) -> Response:
    """The same with the fields as a form."""
    return export_jobs(site, caller, asked)


@router.get("/jobs/{job_id}")
def show_job(site: Here, caller: Viewer, job_id: JobId) -> JobDetails:
    """With its findings, each delivery, and the timeline."""
    site.audit.opened(job_id, caller.actor)
    with site.database.read() as session:
        return summaries.job_details(session, actions.get_job(session, job_id))


@router.get("/jobs/{job_id}/history")
def patient_history(site: Here, caller: Viewer, job_id: JobId) -> list[JobSummary]:
    """The latest 100 results of this job's patient, the earliest first. Empty if the patient's ID is a placeholder."""
    with site.database.read() as session:
        visits = course.history(session, actions.get_job(session, job_id))
        jobs = summaries.job_summaries(session, [actions.get_job(session, each.job_id) for each in visits])
    site.audit.listed((job["id"] for job in jobs), caller.actor)
    return jobs


@router.post("/jobs/{job_id}/retry")
def retry(site: Here, caller: Operator, job_id: JobId) -> JobSummary:
    """Deliver what is not delivered, or analyse again what was refused or failed."""
    with site.database.write() as session:
        job = actions.get_job(session, job_id)
        actions.retry(session, job, caller.actor)
        return summaries.job_summary(job)


@router.post("/jobs/{job_id}/run-again")
def run_again(site: Here, caller: Operator, job_id: JobId, discard_correction: bool = False) -> JobSummary:
    """Analyse the series with the current weights, replacing the study's result. Gives the job that will do it.

    A reader's outlines are kept and measured again, unless `discard_correction` is true.
    """
    with site.database.write() as session:
        job = actions.get_job(session, job_id)
        return summaries.job_summary(
            actions.run_again(session, job, caller.actor, discard_correction=discard_correction)
        )


@router.get("/jobs/{job_id}/results.zip", **_gives("application/zip"))
def download_results(site: Here, caller: Viewer, job_id: JobId) -> Response:
    """`result.json`, and the DICOM objects until `spool.keep_images_hours` has passed."""
    with site.database.read() as session:
        job = actions.get_job(session, job_id)
        if not job.published_at:
            raise HTTPException(404, f"Job {job_id} has no result.")
        folder = site.spool.results(job.series.identity, job.folder or "")
        objects = sorted([*folder.glob("*.dcm"), *folder.glob("outlines")]) if job.folder else []
    site.audit.opened(job_id, caller.actor, "downloaded")
    with ZipFile(content := BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("result.json", json.dumps(job.result, indent=2) + "\n")
        for path in objects:
            check_result(path)
            for file in files_of(path):
                archive.write(file, file.relative_to(folder))
    return Response(content.getvalue(), media_type="application/zip", headers=_attachment(f"pleura-job-{job_id}.zip"))


@router.get("/jobs/{job_id}/slices")
def describe_slices(site: Here, caller: Viewer, job_id: JobId) -> SliceGuide:
    """How the slices of a result lie in the patient. 410 once its images have been deleted."""
    site.audit.opened(job_id, caller.actor)
    return site.slice_cache.slices(job_id).guide


@router.get("/jobs/{job_id}/slices/{index}", **_gives("application/octet-stream"))
def read_slice(
    site: Here,
    caller: Viewer,
    job_id: JobId,
    index: Annotated[int, Path(ge=0)],
    plane: Annotated[PlaneName | None, Query(description="The series' own plane, unless given.")] = None,
    parts: Annotated[bool, Query(description="Follow the pixels by a byte for each: its part's number, or 0.")] = False,
) -> Response:
    """Row after row, 16 bits a pixel, little-endian: HU + 1024 in the low 13 bits, and the label in the high 3."""
    site.audit.opened(job_id, caller.actor)
    slices = site.slice_cache.slices(job_id)
    name = plane or slices.guide["plane"]
    if index >= (count := slices.guide["planes"][name]["count"]):
        raise HTTPException(404, f"The slices of job {job_id} count from 0 to {count - 1}.")
    pixels, numbers = slices.pixels(name, index)
    return Response(pixels.tobytes() + (numbers.tobytes() if parts else b""), media_type="application/octet-stream")
