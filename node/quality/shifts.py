"""Tells a real change in a monthly share, such as that of the studies with fluid, from chance.

A hospital's patients change with the seasons, and one patient brings several studies. With enough studies a plain test
for equal shares would find those every month. So a shift is a change that is shown to be larger than such drift.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from math import log

import numpy as np

from pleura.node.quality.schema import Measure, Shift

BASELINE_MONTHS = 12
USUAL_ODDS_RATIO = 1.5
"""The odds may drift by up to this factor either way, as from 25% to 18% or to 33%, and that is no shift."""
FALSE_ALARMS = 0.01
"""The chance that a month without a shift has one flagged. All of the month's tests share it."""

Share = tuple[int, int]
"""A count, and the total that it is a part of."""


def shares_of(counts: Mapping[str, int]) -> dict[Measure, Share]:
    results = counts["studies"] - counts["refused"]
    return {
        "with_fluid": (counts["with_fluid"], results),
        "not_assessed": (counts["not_assessed"], results),
        "refused": (counts["refused"], counts["studies"]),
        "corrected": (counts["corrected"], counts["accepted"] + counts["corrected"]),
    }


def find_shifts(month: str, history: Mapping[str | None, Mapping[str, Counter[str]]], today: date) -> Iterator[Shift]:
    """Compare a month with those before it. `history` has the counts by scanner (None for all) and then by month."""
    tests = []
    for scanner, by_month in history.items():
        if month in by_month:
            earlier = [shares_of(by_month[each]) for each in sorted(by_month) if each < month][-BASELINE_MONTHS:]
            for measure, share in shares_of(by_month[month]).items():
                baseline = sum(each[measure][0] for each in earlier), sum(each[measure][1] for each in earlier)
                if share[1] and baseline[1]:
                    tests.append((scanner, measure, share, baseline))
    last_month = (today.replace(day=1) - timedelta(days=1)).isoformat()[:7]
    for scanner, measure, share, baseline in tests:
        if min(chance_of_rise(share, baseline), chance_of_rise(baseline, share)) < FALSE_ALARMS / (2 * len(tests)):
            yield Shift(
                month=month,
                scanner=scanner,
                measure=measure,
                count=share[0],
                total=share[1],
                baseline_count=baseline[0],
                baseline_total=baseline[1],
                is_recent=month >= last_month,
            )


def chance_of_rise(share: Share, baseline: Share) -> float:
    """The p-value of Fisher's exact test, one-sided, that the odds are at most `USUAL_ODDS_RATIO` times the baseline's.

    It is given as 1 where the observed odds are no higher than that, which saves working out nearly all.
    """
    (count, total), (other_count, other_total) = share, baseline
    if count * (other_total - other_count) <= USUAL_ODDS_RATIO * other_count * (total - count):
        return 1.0
    both = count + other_count
    lowest = max(0, both - other_total)
    counts = np.arange(lowest, min(both, total), dtype=float)
    # Each term of the noncentral hypergeometric distribution, as a multiple of the one before it.
    steps = np.log((total - counts) * (both - counts) / ((counts + 1) * (other_total - both + counts + 1)))
    logs = np.concatenate([[0], np.cumsum(steps + log(USUAL_ODDS_RATIO))])
    weights = np.exp(logs - logs.max())
    return float(weights[count - lowest :].sum() / weights.sum())
