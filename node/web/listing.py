"""One page of the list of jobs, for the API and the dashboard alike."""

from datetime import date
from typing import Annotated, Any, Literal

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator
from typing_extensions import TypedDict

from pleura.node.export import summaries
from pleura.node.export.summaries import JobSummary, documented
from pleura.node.search import queries
from pleura.node.search.days import read_day, why_no_period
from pleura.node.storage.tables import Review, State
from pleura.node.web.access import Caller
from pleura.node.web.site import LARGEST_ID, Site

FORM = "application/x-www-form-urlencoded"
UPLOAD_ID = r"^[0-9A-Za-z]{1,16}$"

Day = Annotated[date | None, BeforeValidator(lambda given: read_day(given) if given else None)]
"""A date in a request. pydantic's own would take digits alone for seconds since 1970."""


def check_period(since: date | None, until: date | None) -> None:
    if mistake := why_no_period(since, until):
        raise HTTPException(422, mistake)


async def _check_form(request: Request) -> None:
    """FastAPI passes over fields that are posted in any other way, and then every job would match."""
    has_body = request.headers.get("Content-Length", "0") != "0"
    if request.scope["query_string"] or (has_body and not request.headers.get("Content-Type", "").startswith(FORM)):
        raise HTTPException(415, f"Post the fields as a form (`{FORM}`), or use GET.")


ONLY_A_FORM = [Depends(_check_form)]


class JobFilters(BaseModel):
    """A mistyped name is refused, since passing it over would give the wrong cohort."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    search: str = Field(default="", max_length=256)
    """Words that must all match: a study or series UID, or part of an accession number, a patient's ID or name, or a
    series description. Or a job's number, which as `#12` finds nothing else."""
    state: list[State] = []
    """Several may be given, with commas between."""
    since: Day = None
    """The first study date, as YYYY-MM-DD or YYYYMMDD."""
    until: Day = None
    """The last study date."""
    fluid: Literal["small", "moderate", "large"] | None = None
    """Only results with an effusion of this size or larger, or a lower bound that may be."""
    replaced: bool = False
    """Keep replaced and withdrawn results, which an export and the filters by date and fluid otherwise leave out."""
    review: Review | None = None
    """Only current results that are `unreviewed`, `corrected` but not accepted, or `accepted`."""
    upload: str | None = Field(default=None, pattern=UPLOAD_ID)
    """Only the jobs of the upload with this ID, and those of which it was a duplicate."""

    @property
    def filters(self) -> queries.Filters:
        check_period(self.since, self.until)
        return queries.Filters(self.state, self.since, self.until, self.fluid, self.replaced, self.review, self.upload)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_fields(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}

    @field_validator("state", mode="before")
    @classmethod
    def _split_at_commas(cls, given: list[str]) -> list[str]:
        return [name for names in given for name in names.split(",") if name]


class PageRequest(JobFilters):
    before: int | None = Field(default=None, ge=1, le=LARGEST_ID)
    """Only jobs with a lower number: the `older` of the page before."""
    limit: int = Field(default=50, ge=1, le=500)
    """Jobs on a page: 50 unless given, and at most 500."""


@documented
class JobList(TypedDict):
    """One page of jobs, newest first."""

    jobs: list[JobSummary]
    older: int | None
    """The `before` that gives the next page; null on the last."""


def job_list(site: Site, caller: Caller, asked: PageRequest) -> JobList:
    with site.database.read() as session:
        found = queries.find_jobs(session, asked.search, asked.filters, asked.limit + 1, asked.before)
        jobs = summaries.job_summaries(session, found[: asked.limit])
    site.audit.listed((job["id"] for job in jobs), caller.actor)
    return {"jobs": jobs, "older": jobs[-1]["id"] if len(found) > len(jobs) else None}
