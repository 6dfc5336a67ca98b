"""Finds jobs. The command line, the API and the dashboard all search through this module."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import ColumnElement, Select, select, update
from sqlalchemy.orm import Session, aliased, contains_eager, joinedload

from pleura.node.findings import Findings, sizes
from pleura.node.search import text
from pleura.node.storage.search_text import search_text
from pleura.node.storage.tables import OPEN, Job, Review, SearchEntry, Series, State, Study


@dataclass(frozen=True)
class Filters:
    states: Collection[State] = ()
    since: date | None = None
    until: date | None = None
    """`since` and `until` are the first and the last study date to include."""
    fluid: str | None = None
    """Include only results with an effusion that counts as at least this size, on either side."""
    replaced: bool = False
    """Keep replaced and withdrawn results in a cohort, where they would count a study twice or wrongly."""
    review: Review | None = None
    """Include only current results with which a reader has got this far."""
    upload: str | None = None
    """Include only the jobs of the series that last came in the upload with this ID."""


EVERY_JOB = Filters()
HAS_REVIEW = {
    Review.UNREVIEWED: Job.accepted_at.is_(None) & Job.correction_id.is_(None),
    Review.CORRECTED: Job.accepted_at.is_(None) & Job.correction_id.is_not(None),
    Review.ACCEPTED: Job.accepted_at.is_not(None),
}


def matching(search: str, filters: Filters, *, is_export: bool = False) -> Select[int]:
    """Build the query for the numbers of the matching jobs, unordered.

    An export, and a list by date or by fluid, is a cohort; any other list has every job.
    """
    found = select(SearchEntry.id).where(*text.conditions(search))
    if filters.upload:
        found = found.where(SearchEntry.id.in_(select(Job.id).join(Series).where(Series.upload_id == filters.upload)))
    if filters.states:
        # The `+ 0` keeps SQLite scanning the search index in order, so that it can stop at the end of a page.
        found = found.where((SearchEntry.id + 0).in_(select(Job.id).where(Job.state.in_(filters.states))))
    if filters.review:
        found = found.where(current_results().where(Job.id == SearchEntry.id, HAS_REVIEW[filters.review]).exists())
    if filters.since:
        found = found.where(SearchEntry.study_date >= _digits(filters.since))
    if filters.until:
        found = found.where(SearchEntry.study_date.between("0", _digits(filters.until)))
    if filters.fluid:
        found = found.where(SearchEntry.fluid >= sizes.rank(filters.fluid))
    is_cohort = is_export or filters.since or filters.until or filters.fluid
    if is_cohort and not filters.replaced and {State.REPLACED, State.WITHDRAWN}.isdisjoint(filters.states):
        # SQLite would read every row for IS NOT NULL.
        former = select(Job.id).where((Job.replaced_by_id > 0) | (Job.state == State.WITHDRAWN))
        found = found.where(SearchEntry.id.not_in(former))
    return found


def newest(found: Select[int], limit: int, before: int | None = None) -> Select[int]:
    """Limit a query to one page. It starts at a job number and not at an offset, so new jobs don't shift it."""
    page = found.where(SearchEntry.id < before) if before else found
    return page.order_by(SearchEntry.id.desc()).limit(limit)


def page_above(session: Session, found: Select[int], limit: int, before: int) -> int | None:
    """Return the `before` that gives the next newer page, or None if that is the first page."""
    return session.scalar(found.where(SearchEntry.id >= before).order_by(SearchEntry.id).offset(limit).limit(1))


def find_jobs(
    session: Session, search: str = "", filters: Filters = EVERY_JOB, limit: int = 50, before: int | None = None
) -> Sequence[Job]:
    """Return one page of the matching jobs, newest first."""
    jobs = select(Job).options(joinedload(Job.series).joinedload(Series.study)).order_by(Job.id.desc())
    return session.scalars(jobs.where(Job.id.in_(newest(matching(search, filters), limit, before)))).all()


def jobs_of_study(session: Session, job: Job) -> Sequence[Job]:
    jobs = select(Job).join(Series).where(Series.study_id == job.series.study_id).options(contains_eager(Job.series))
    return session.scalars(jobs.order_by(Job.id)).all()


def duplicates_in_upload(session: Session, upload: str) -> list[bool]:
    """Say for each series of an upload whether it gave the node nothing new."""
    return list(session.scalars(select(Series.upload_was_duplicate).filter_by(upload_id=upload)))


def current_results() -> Select[Job]:
    """Build the query for the jobs whose results are published, and neither replaced nor withdrawn."""
    return select(Job).join(Series).join(Study).where(result_stands())


def result_stands() -> ColumnElement[bool]:
    # Without the `+ 0`, SQLite would go through the index of `replaced_by_id`, and so through nearly every job.
    return Job.published_at.is_not(None) & (Job.replaced_by_id + 0).is_(None) & Job.withdrawn_at.is_(None)


def is_reviewed() -> ColumnElement[bool]:
    """The condition for a job whose outlines a reader corrected or accepted, perhaps in a result that it restates."""
    restated = aliased(Job)
    was_accepted = select(restated.id).where(restated.id == Job.restates_id, restated.accepted_at.is_not(None)).exists()
    return Job.accepted_at.is_not(None) | Job.correction_id.is_not(None) | was_accepted


def index_result(session: Session, job: Job) -> None:
    fluid = sizes.fluid_rank(Findings.from_json(job.result or {}))
    session.connection().execute(update(SearchEntry).filter_by(id=job.id).values(fluid=fluid))


def next_unreviewed(session: Session, job_id: int) -> int | None:
    """Return the next older result that nobody has accepted, or else the newest, but none that is being replaced.

    A corrected one counts, since a SEG or a new comparison can replace a result without any reader seeing the outcome.
    """
    other = aliased(Job)
    is_being_replaced = select(other.id).where(other.series_id == Job.series_id, other.state.in_(OPEN)).exists()
    waiting = current_results().with_only_columns(Job.id).where(Job.accepted_at.is_(None), ~is_being_replaced)
    first = waiting.order_by(Job.id.desc()).limit(1)
    return session.scalar(first.where(Job.id < job_id)) or session.scalar(first.where(Job.id > job_id))


def add_search_words(session: Session, job: Job, value: str) -> None:
    words = search_text("", [value])
    lacking = update(SearchEntry).where(SearchEntry.id == job.id, ~SearchEntry.words.contains(words, autoescape=True))
    session.connection().execute(lacking.values(words=SearchEntry.words + f" {words}"))


def _digits(day: date) -> str:
    return day.isoformat().replace("-", "")
