"""Compares a study's fluid with that of the patient's latest earlier study, which is called its prior."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from typing import Any, Self

from pleura.node.findings import wording
from pleura.node.findings.record import (
    SMALLEST_EFFUSION_ML,
    Direction,
    Findings,
    PriorMethod,
    SideFindings,
    Status,
)
from pleura.node.findings.uncertainty import effusion_range_ml

SAME_EXAMINATION = timedelta(hours=1)
"""Studies that are closer than this, such as a chest and an abdomen with an order each, are not compared."""


@dataclass(frozen=True)
class StudyTime:
    """When a study was made, by the scanner's clock."""

    day: date
    time_of_day: time | None = None

    @classmethod
    def of(cls, document: Mapping[str, Any]) -> Self | None:
        """Read `study_date` and `study_time`, in the form that result.json has. An undated study gives None."""
        day, time_of_day = document.get("study_date"), document.get("study_time")
        return cls(date.fromisoformat(day), time.fromisoformat(time_of_day) if time_of_day else None) if day else None

    def __str__(self) -> str:
        return f"{self.moment:%Y-%m-%d %H:%M}" if self.time_of_day else self.day.isoformat()

    @property
    def moment(self) -> datetime:
        return datetime.combine(self.day, self.time_of_day or time.min)

    def since(self, other: Self) -> timedelta:
        """Count whole days unless both times are known."""
        return self.moment - other.moment if self.time_of_day and other.time_of_day else self.day - other.day

    def follows(self, other: Self) -> bool:
        return self.since(other) >= SAME_EXAMINATION


@dataclass(frozen=True)
class Visit:
    """One study in a patient's course."""

    job_id: int
    when: StudyTime
    findings: Findings
    models: Mapping[str, str]
    is_reviewed: bool = False
    """A reader corrected or accepted its outlines, so they hold whichever weights drew them."""
    is_measured_again: bool = False
    """`findings` and `models` are not those of its published result, but from a later run with other weights."""

    def method(self, models: Mapping[str, str]) -> PriorMethod:
        """Say how it was measured, for a comparison with a result by `models`."""
        if self.is_reviewed:
            return PriorMethod.REVIEWED
        if self.models != models:
            return PriorMethod.DIFFERENT
        return PriorMethod.MEASURED_AGAIN if self.is_measured_again else PriorMethod.SAME

    @property
    def assessed_sides(self) -> int:
        return sum(_compared_ml(found) is not None for found in self.findings.sides.values())


def choose_prior(visits: Iterable[Visit], when: StudyTime | None) -> Visit | None:
    """Return the latest visit before `when`. One that assessed neither side is taken only if there is no other.

    Of several at the same time, the last in `visits` is taken.
    """
    earlier = [each for each in visits if when and when.follows(each.when)]
    return max(reversed(earlier), key=lambda each: (each.assessed_sides > 0, each.when.moment), default=None)


def with_change(
    findings: Findings, visits: Iterable[Visit], *, when: StudyTime | None, models: Mapping[str, str]
) -> Findings:
    """Compare `findings`, which `models` made of the study at `when`, with the prior among the patient's `visits`.

    The new comparison takes the place of any that `findings` has.
    """
    findings = findings.without_comparison()
    if not when or not (prior := choose_prior(visits, when)):
        return findings
    days = when.since(prior.when) / timedelta(days=1)
    return replace(
        findings,
        right=_compared(findings.right, prior.findings.right, days),
        left=_compared(findings.left, prior.findings.left, days),
        prior_job=prior.job_id,
        prior_study_date=prior.when.day.isoformat(),
        prior_study_time=prior.when.time_of_day.isoformat() if prior.when.time_of_day else None,
        prior_interval_days=round(days, 3),
        prior_method=prior.method(models),
    )


def differs_materially(reported: Findings, present: Findings) -> bool:
    """Whether a radiologist who has read the comparison in `reported` would want to see the one in `present`."""
    sides = list(zip(reported.sides.values(), present.sides.values(), strict=True))
    if not any(each.has_fluid or each.prior_effusion_ml or each.effusion_change_ml for pair in sides for each in pair):
        return False
    if reported.prior_study_date != present.prior_study_date:
        return True
    if reported.prior_study_date and not reported.prior_method:  # The first releases stored only the difference.
        return any(_are_apart(old.effusion_change_ml, new.effusion_change_ml) for old, new in sides)
    return (
        reported.prior_study_time != present.prior_study_time
        or reported.prior_method is PriorMethod.DIFFERENT is not present.prior_method
        or any(old.effusion_change != new.effusion_change for old, new in sides)
        or any(_are_apart(old.prior_effusion_ml, new.prior_effusion_ml) for old, new in sides)
    )


def _are_apart(one_ml: float | None, other_ml: float | None) -> bool:
    if one_ml is None or other_ml is None:
        return one_ml != other_ml
    return abs(one_ml - other_ml) >= SMALLEST_EFFUSION_ML


def _compared(now: SideFindings, before: SideFindings, days: float) -> SideFindings:
    (low_ml, high_ml), (prior_low_ml, prior_high_ml) = _limits_ml(now), _limits_ml(before)
    is_exact = {now.effusion_status, before.effusion_status} <= {Status.MEASURED, Status.NONE_DETECTED}
    is_measurable = low_ml > prior_high_ml or high_ml < prior_low_ml
    difference_ml = round((_compared_ml(now) or 0.0) - (_compared_ml(before) or 0.0), 1)
    if is_measurable:
        direction = Direction.INCREASED if difference_ml > 0 else Direction.DECREASED
    else:
        direction = Direction.NO_MEASURABLE_CHANGE if is_exact else Direction.NOT_COMPARABLE
    return replace(
        now,
        prior_effusion_status=before.effusion_status,
        prior_effusion_ml=before.effusion_ml,
        effusion_change=direction,
        effusion_change_ml=difference_ml if is_exact else None,
        effusion_change_at_least_ml=difference_ml if is_measurable and not is_exact else None,
        effusion_change_ml_per_day=round(difference_ml / days, 1) if is_measurable else None,
    )


def _compared_ml(found: SideFindings) -> float | None:
    """Return the side's volume, or None if nothing is known of it.

    A side that was seen whole, and has only a doubtful part, counts with the most that it can hold. Otherwise 20 mL of
    doubt in a prior would hide any growth.
    """
    if found.effusion_status is not Status.NOT_ASSESSED:
        return found.effusion_ml or 0.0
    if found.possible_effusion_ml and found.effusion_reason == wording.possible_effusion(found):
        return found.possible_effusion_ml + SMALLEST_EFFUSION_ML
    return None


def _limits_ml(found: SideFindings) -> tuple[float, float]:
    """Return the least and the most fluid that the side may hold."""
    if (volume_ml := _compared_ml(found)) is None:
        return 0.0, math.inf
    if not volume_ml:
        return 0.0, SMALLEST_EFFUSION_ML
    low_ml, high_ml = found.effusion_range_ml or effusion_range_ml(volume_ml, possible_ml=0, hidden_ml=0)
    return low_ml if found.has_fluid else 0.0, math.inf if found.effusion_status is Status.AT_LEAST else high_ml
