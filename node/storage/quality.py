"""Keeps each study's `QualityEntry`, and the `QualityCounts` that sum them, true to the study's jobs.

A migration fills both tables with this module, so it names each column that it reads from any other table.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from typing import Any

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from pleura.node.findings import Findings, SideFindings, Status
from pleura.node.grouping import grouped
from pleura.node.storage.tables import Correction, Job, QualityCounts, QualityEntry, Review, Series, State, Study

GROUP = ("month", "scanner", "models", "is_live")


def update_quality(session: Session, study_ids: Collection[int]) -> None:
    """Count the studies as they are now. Call it whenever a result is published, accepted or withdrawn."""
    jobs = select(
        *(Job.id, Job.state, Job.fetched, Job.result, Job.created_at, Job.published_at, Job.accepted_at),
        *(Job.withdrawn_at, Job.replaced_by_id, Job.restates_id, Correction.original_id),
        *(Series.study_id, Series.modality, Series.scanner, Study.date, Study.models),
    )
    jobs = jobs.select_from(Job).join(Series).join(Study).outerjoin(Correction, Correction.id == Job.correction_id)
    rows = session.execute(jobs.where(Study.id.in_(study_ids)).order_by(Job.id))
    entries = map(_entry, grouped(rows, lambda job: job.study_id).values())
    _replace(session, study_ids, [entry for entry in entries if entry])


def uncount(session: Session, study_ids: Collection[int]) -> None:
    """Take studies that are about to be deleted out of the counts."""
    _replace(session, study_ids, [])


def fluid_ml(found: SideFindings) -> float | None:
    """A side's fluid as these tables hold it: 0 if none was detected, and None if the side was not assessed."""
    return None if found.effusion_status is Status.NOT_ASSESSED else found.effusion_ml or 0.0


def _entry(jobs: Sequence[Any]) -> QualityEntry | None:
    """Describe one study by its jobs, oldest first. It has no entry while it is open, or if its result is withdrawn."""
    by_id, first = {job.id: job for job in jobs}, jobs[0]
    entry = QualityEntry(
        id=first.study_id, month=_month(first.date, first.created_at.date()), is_live=not first.fetched
    )
    entry.review = Review.UNREVIEWED

    def review_of(job: Any) -> Review:
        if job.original_id:
            return Review.CORRECTED
        was_accepted = job.accepted_at or (job.restates_id and by_id[job.restates_id].accepted_at)
        return Review.ACCEPTED if was_accepted else Review.UNREVIEWED

    published = [job for job in jobs if job.published_at]
    if standing := [job for job in published if not (job.replaced_by_id or job.withdrawn_at)]:
        current = drawn = max(standing, key=lambda job: (review_of(job) is not Review.UNREVIEWED, job.id))
        while earlier := drawn.original_id or drawn.restates_id:
            drawn = by_id[earlier]
        entry.job_id, entry.scanner, entry.review = drawn.id, drawn.scanner, review_of(current)
        entry.models = " ".join(sorted(drawn.result["models"].values()))
        entry.right_ml, entry.left_ml = map(fluid_ml, Findings.from_json(drawn.result).sides.values())
        if entry.review is not Review.UNREVIEWED:
            entry.reader_right_ml, entry.reader_left_ml = map(
                fluid_ml, Findings.from_json(current.result).sides.values()
            )
        return entry
    refused = [job for job in jobs if job.state is State.REFUSED and job.modality == "CT"]
    if published or not refused:
        return None
    entry.scanner, entry.models = refused[-1].scanner, first.models
    return entry


def _month(study_date: str, received: date) -> str:
    """The month of the study's date or, if that is missing, invalid or in the future, of its arrival."""
    with suppress(ValueError):
        received = min(received, date.fromisoformat(study_date))
    return received.isoformat()[:7]


def _counts_of(entry: QualityEntry) -> dict[str, float]:
    sides = (entry.right_ml, entry.left_ml)
    pairs = zip(sides, (entry.reader_right_ml, entry.reader_left_ml), strict=True)
    errors_ml = [drawn - read for drawn, read in pairs if drawn is not None and read is not None and drawn != read]
    return {
        "studies": 1,
        "refused": entry.job_id is None,
        "with_fluid": any(sides),
        "not_assessed": entry.job_id is not None and None in sides,
        "accepted": entry.review is Review.ACCEPTED,
        "corrected": entry.review is Review.CORRECTED,
        "corrected_sides": len(errors_ml),
        "error_ml": sum(errors_ml),
        "absolute_error_ml": sum(map(abs, errors_ml)),
    }


def _replace(session: Session, study_ids: Collection[int], new: Sequence[QualityEntry]) -> None:
    old = session.scalars(select(QualityEntry).where(QualityEntry.id.in_(study_ids))).all()
    changes: dict[tuple[object, ...], Counter[str]] = defaultdict(Counter)
    for entries, add in ((old, Counter.subtract), (new, Counter.update)):
        for entry in entries:
            add(changes[tuple(getattr(entry, name) for name in GROUP)], _counts_of(entry))
    session.execute(delete(QualityEntry).where(QualityEntry.id.in_(study_ids)))
    session.add_all(new)
    for values, change in changes.items():
        group = dict(zip(GROUP, values, strict=True))
        counts = session.scalar(select(QualityCounts).filter_by(**group)) or QualityCounts(**group)
        for name, amount in change.items():
            setattr(counts, name, (getattr(counts, name) or 0) + amount)
        if counts.studies:
            session.add(counts)
        else:
            session.delete(counts)
    session.flush()
