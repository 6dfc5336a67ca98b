"""Finding jobs: the one search behind the command line, the API and the pages."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import date

from sqlalchemy import ColumnElement, Select, or_, select, update
from sqlalchemy.orm import Session

from pleura.node.jobs.tables import FLUID_RANKS, Entry, Job, Series, State, Study, searchable


@dataclass(frozen=True)
class Filters:
    states: Collection[State] = ()
    since: date | None = None
    until: date | None = None
    """With `since`, the first and the last study date."""
    fluid: str | None = None
    """The least size of effusion, on either side."""


EVERY_JOB = Filters()


def matching(search: str, filters: Filters) -> Select[int]:
    """The numbers of the jobs, in no order. Each word of `search` is a study or series UID, or part of an accession
    number, a patient's ID or name, or a series description."""
    found = select(Entry.id).where(*map(_has, dict.fromkeys(searchable(search).split())))
    if filters.states:
        # The `+ 0` keeps SQLite walking the catalogue in order, so that it can stop at the end of a page.
        found = found.where((Entry.id + 0).in_(select(Job.id).where(Job.state.in_(filters.states))))
    if filters.since:
        found = found.where(Entry.study_date >= _digits(filters.since))
    if filters.until:
        found = found.where(Entry.study_date.between("0", _digits(filters.until)))
    if filters.fluid:
        found = found.where(Entry.fluid >= FLUID_RANKS[filters.fluid])
    return found


def newest(found: Select[int], limit: int, before: int | None = None) -> Select[int]:
    """A page starts before a job, not at an offset, so that it stands still while new jobs come."""
    page = found.where(Entry.id < before) if before else found
    return page.order_by(Entry.id.desc()).limit(limit)


def page_above(session: Session, found: Select[int], limit: int, before: int) -> int | None:
    """The `before` of the next newer page, which for the first page is None."""
    return session.scalar(found.where(Entry.id >= before).order_by(Entry.id).offset(limit).limit(1))


def also_find_by(session: Session, job: Job, text: str) -> None:
    words = searchable(text)
    lacking = update(Entry).where(Entry.id == job.id, ~Entry.words.contains(words, autoescape=True))
    session.connection().execute(lacking.values(words=Entry.words + f" {words}"))


def _has(word: str) -> ColumnElement[bool]:
    in_text = Entry.words.contains(word, autoescape=True)
    if "." not in word:
        return in_text
    jobs = select(Job.id).join(Series)
    by_uid = jobs.where(Series.uid == word).union(jobs.join(Study).where(Study.uid == word))
    return or_(in_text, Entry.id.in_(by_uid))


def _digits(day: date) -> str:
    return day.isoformat().replace("-", "")
