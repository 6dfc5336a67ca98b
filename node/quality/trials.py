"""Compares candidate weights with the ones that made the results, and both with what readers made of those."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.findings.uncertainty import effusion_range_ml
from pleura.node.grouping import grouped
from pleura.node.quality.schema import TrialDisagreement, TrialReport, TrialSide
from pleura.node.storage.tables import QualityEntry, Review, Trial, TrialState

LATEST, MOST_REPORTS, MOST_DISAGREEMENTS = 2000, 3, 5


def compare_trials(session: Session) -> list[TrialReport]:
    """Give a report for each pair of candidate and current weights. A result that was withdrawn counts in none."""
    entry = QualityEntry
    trials = select(
        *(Trial.job_id, Trial.models, Trial.state, Trial.error, Trial.is_seen, Trial.right_ml, Trial.left_ml),
        *(entry.right_ml.label("current_right_ml"), entry.left_ml.label("current_left_ml")),
        *(entry.models.label("current"), entry.review, entry.reader_right_ml, entry.reader_left_ml),
    )
    trials = trials.join(entry, entry.job_id == Trial.job_id).where(Trial.state != TrialState.RUNNING)
    rows = session.execute(trials.order_by(Trial.id.desc()).limit(LATEST))
    return [_compare(each) for each in [*grouped(rows, lambda row: (row.models, row.current)).values()][:MOST_REPORTS]]


def _compare(rows: Sequence[Any]) -> TrialReport:
    failed = [row for row in rows if row.state is TrialState.FAILED]
    ran = [row for row in rows if row.state is not TrialState.FAILED]
    done = [row for row in ran if row.state is TrialState.DONE]
    compared, corrected, accepted = [], [], []
    for row in done:
        for name, current, candidate, reader in (
            ("right", row.current_right_ml, row.right_ml, row.reader_right_ml),
            ("left", row.current_left_ml, row.left_ml, row.reader_left_ml),
        ):
            if current is None or candidate is None:
                continue
            compared.append(
                TrialDisagreement(
                    job=row.job_id, side=name, current_ml=current, candidate_ml=candidate, reader_ml=reader
                )
            )
            if reader is not None and not row.is_seen:
                errors_ml = abs(current - reader), abs(candidate - reader)
                if reader != current:
                    corrected.append(errors_ml)
                elif row.review is Review.ACCEPTED and (current or candidate):
                    accepted.append(errors_ml)
    disagreeing = sorted(filter(_disagrees, compared), key=lambda each: -abs(each["candidate_ml"] - each["current_ml"]))

    def summary(own: int, models: str, volumes: Sequence[tuple[float | None, float | None]]) -> TrialSide:
        """`own` is the place of these weights in each pair of errors."""
        return TrialSide(
            models=models,
            refused=len(ran) - len(volumes),
            with_fluid=sum(map(any, volumes)),
            not_assessed=sum(None in each for each in volumes),
            corrected_error_ml=_mean(each[own] for each in corrected),
            accepted_error_ml=_mean(each[own] for each in accepted),
            closer_sides=sum(each[own] < each[1 - own] for each in corrected),
        )

    return TrialReport(
        studies=len(ran),
        current=summary(0, rows[0].current, [(row.current_right_ml, row.current_left_ml) for row in ran]),
        candidate=summary(1, rows[0].models, [(row.right_ml, row.left_ml) for row in done]),
        compared_sides=len(compared),
        disagreeing_sides=len(disagreeing),
        largest_disagreements=disagreeing[:MOST_DISAGREEMENTS],
        corrected_sides=len(corrected),
        accepted_sides=len(accepted),
        seen=sum(row.is_seen and row.review is not Review.UNREVIEWED for row in done),
        failed=len(failed),
        last_error=failed[0].error if failed else "",
    )


def _disagrees(side: TrialDisagreement) -> bool:
    low_ml, high_ml = effusion_range_ml(side["current_ml"], 0, 0)
    return bool(side["current_ml"]) != bool(side["candidate_ml"]) or not low_ml <= side["candidate_ml"] <= high_ml


def _mean(values: Iterable[float]) -> float | None:
    return round(fmean(listed), 1) if (listed := list(values)) else None
