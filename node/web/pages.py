"""The dashboard. Pages are whole when they arrive, and `static/live.js` fetches them again to keep them current."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from sqlalchemy.orm import Session

from pleura.node.export import summaries
from pleura.node.health import report
from pleura.node.jobs import actions
from pleura.node.results.chart import Chart
from pleura.node.search import course, queries, text
from pleura.node.search.days import why_no_period
from pleura.node.storage.tables import UNFINISHED, Job, State
from pleura.node.web.access import Caller, Monitor, Viewer
from pleura.node.web.listing import ONLY_A_FORM, JobList, PageRequest, job_list
from pleura.node.web.prior import PriorCard
from pleura.node.web.rendering import render
from pleura.node.web.review import ReviewPanel
from pleura.node.web.site import Here, JobId, Site
from pleura.node.web.viewer import why_no_slices

router = APIRouter(include_in_schema=False)

TO_WATCH = {"Under way": UNFINISHED, "Needs attention": (State.FAILED, State.UNDELIVERED)}
TABS: dict[str, tuple[State, ...]] = {
    "All": (),
    **TO_WATCH,
    "Held": (State.HELD,),
    "Done": (State.DONE,),
    "Refused": (State.REFUSED,),
    "Passed over": (State.PASSED_OVER,),
}


@router.get("/")
def jobs_page(site: Here, caller: Viewer, asked: Annotated[PageRequest, Query()]) -> Response:
    mistake = why_no_period(asked.since, asked.until)
    found = JobList(jobs=[], older=None) if mistake else job_list(site, caller, asked)
    with site.database.read() as session:
        counts = {name: report.count_jobs(session, states) for name, states in TO_WATCH.items()}
        values = {"counts": counts, "mistake": mistake, **({} if mistake else _around_list(session, asked, found))}
    tabs = dict(TABS)
    if sorted(asked.state) not in map(sorted, TABS.values()):  # A link asked for these, and the page must show that.
        tabs[", ".join(asked.state).replace("_", " ").capitalize()] = tuple(asked.state)
    return render_page("jobs.html", site, caller, asked=asked, tabs=tabs, **values, **found)


@router.post("/", dependencies=ONLY_A_FORM)
def searched_page(site: Here, caller: Viewer, asked: Annotated[PageRequest, Form()]) -> Response:
    """The page posts its search, so that no name gets into a URL, and from there into a history or a proxy's log."""
    return jobs_page(site, caller, asked)


@router.get("/jobs/{job_id}")
def job_page(site: Here, caller: Viewer, job_id: JobId) -> Response:
    site.audit.opened(job_id, caller.actor)
    with site.database.read() as session:
        job = actions.get_job(session, job_id)
        study = job.series.study
        related = summaries.job_summaries(session, queries.jobs_of_study(session, job))
        history = course.history(session, job)
        details = summaries.job_details(session, job)
        values = {
            "job": details,
            "prior": PriorCard.of(session, details),
            "study_description": study.description,
            "is_unfinished": job.state in UNFINISHED,
            "has_files": bool(job.folder),
            "review": ReviewPanel.of(session, job),
            "no_slices": why_no_slices(session, job),
            "no_retry": actions.why_not_retry(session, job),
            "no_again": actions.why_not_again(session, job),
        }
        link = _viewer_link(site, job)
    shown = {each["id"] for each in related} | {each.job_id for each in history}
    site.audit.listed(sorted(shown - {job_id}), caller.actor)
    return render_page("job.html", site, caller, related=related, chart=Chart.of(history), viewer_link=link, **values)


@router.get("/health")
def health_page(site: Here, caller: Monitor) -> Response:
    health = site.health()
    return render("health.html", visitor=caller, settings=site.settings, problems=health["problems"], health=health)


@router.get("/docs")
def api_page(request: Request, site: Here) -> Response:
    return render_page("api.html", site, request.state.caller, api=request.app.openapi())


def _around_list(session: Session, asked: PageRequest, found: JobList) -> dict[str, Any]:
    """A short number is part of many IDs, so the job that has it may be pages away, and then gets a link."""
    matching, number = queries.matching(asked.search, asked.filters), text.job_number(asked.search)
    is_elsewhere = number and all(job["id"] != number for job in found["jobs"]) and session.get(Job, number)
    return {
        "newer": asked.before and queries.page_above(session, matching, asked.limit, asked.before),
        "numbered_job": number if is_elsewhere else None,
        "duplicates": queries.duplicates_in_upload(session, asked.upload) if asked.upload else [],
    }


def _viewer_link(site: Site, job: Job) -> str | None:
    """A viewer shows a black pane for images that the PACS lacks. It is likely to have those that were sent here."""
    series, study = job.series, job.series.study
    if series.uploaded or not job.published_at:
        return None
    return site.settings.http.viewer_link(study_uid=study.uid, series_uid=series.uid, accession=study.accession)


def render_page(template: str, site: Site, caller: Caller, **values: Any) -> Response:
    problems = site.problems() if caller.may("monitor") else None
    return render(template, visitor=caller, settings=site.settings, problems=problems, **values)
