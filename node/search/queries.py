"""Finds jobs. The command line, the API and the dashboard all search through this module."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import ColumnElement, Select, or_, select, update
from sqlalchemy.orm import Session, contains_eager, joinedload

from pleura.node.storage.tables import FLUID_RANKS, Job, SearchEntry, Series, State, Study, searchable


@dataclass(frozen=True)
class Filters:
    states: Collection[State] = ()
    since: date | None = None
    until: date | None = None
    """`since` and `until` are the first and the last study date to include."""
    fluid: str | None = None
    """Include only results with an effusion of at least this size, on either side."""


EVERY_JOB = Filters()


def matching(search: str, filters: Filters) -> Select[int]:
    """Build the query for the numbers of the matching jobs, unordered.

    Each word of `search` must be a study or series UID, or part of an accession number, a patient's ID or name, or a
    series description.
    """
    found = select(SearchEntry.id).where(*map(_has, dict.fromkeys(searchable(search).split())))
    if filters.states:
        # The `+ 0` keeps SQLite scanning the search index in order, so that it can stop at the end of a page.
        found = found.where((SearchEntry.id + 0).in_(select(Job.id).where(Job.state.in_(filters.states))))
    if filters.since:
        found = found.where(SearchEntry.study_date >= _digits(filters.since))
    if filters.until:
        found = found.where(SearchEntry.study_date.between("0", _digits(filters.until)))
    if filters.fluid:
        found = found.where(SearchEntry.fluid >= FLUID_RANKS[filters.fluid])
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


def current_results() -> Select[Job]:
    """Build the query for the jobs whose results are published, and neither replaced nor withdrawn."""
    stands = Job.published_at.is_not(None), Job.replaced_by_id.is_(None), Job.withdrawn_at.is_(None)
    return select(Job).join(Series).join(Study).where(*stands)


def add_search_words(session: Session, job: Job, text: str) -> None:
    words = searchable(text)
    lacking = update(SearchEntry).where(SearchEntry.id == job.id, ~SearchEntry.words.contains(words, autoescape=True))
    session.connection().execute(lacking.values(words=SearchEntry.words + f" {words}"))


def _has(word: str) -> ColumnElement[bool]:
    in_text = SearchEntry.words.contains(word, autoescape=True)
    if "." not in word:
        return in_text
    jobs = select(Job.id).join(Series)
    by_uid = jobs.where(Series.uid == word).union(jobs.join(Study).where(Study.uid == word))
    return or_(in_text, SearchEntry.id.in_(by_uid))


def _digits(day: date) -> str:
    return day.isoformat().replace("-", "")
