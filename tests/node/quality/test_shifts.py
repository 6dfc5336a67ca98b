"""The test for a shift is exact, seldom cries wolf, and finds what matters."""

from collections import Counter
from datetime import date

import numpy as np
import pytest
from scipy import special, stats

from pleura.node.quality.shifts import FALSE_ALARMS, USUAL_ODDS_RATIO, chance_of_rise, find_shifts

MONTHS = [*(f"2025-{month:02}" for month in range(1, 13)), "2026-01"]
USUAL = {"refused": 0.04, "with_fluid": 0.25, "not_assessed": 0.05, "corrected": 0.2}


@pytest.mark.parametrize("seed", range(5))
def test_the_chance_is_that_of_fishers_noncentral_distribution(seed):
    random = np.random.default_rng(seed)
    total, other_total = random.integers(20, 400, 2)
    count, other = random.binomial(total, 0.7), random.binomial(other_total, 0.3)
    exact = stats.nchypergeom_fisher(total + other_total, total, count + other, USUAL_ODDS_RATIO)
    assert chance_of_rise((count, total), (other, other_total)) == pytest.approx(
        exact.pmf(np.arange(count, total + 1)).sum(), rel=1e-6
    )


def some_studies(random, patients, rates):
    """One patient in five is scanned twice, and gives the same findings both times."""
    counts = Counter()
    for times, studies in ((1, patients - patients // 5), (2, patients // 5)):
        results = studies - random.binomial(studies, rates["refused"])
        reviewed = random.binomial(results, 0.3)
        found = {name: random.binomial(results, rates[name]) for name in ("with_fluid", "not_assessed")}
        corrected = random.binomial(reviewed, rates["corrected"])
        found |= {"studies": studies, "refused": studies - results}
        found |= {"corrected": corrected, "accepted": reviewed - corrected}
        counts.update({name: times * count for name, count in found.items()})
    return counts


def shifts_in_the_last_month(random, patients, **changed):
    """Three scanners, whose odds follow the seasons by ±20% and vary by 10% more. The month is looked at four times."""
    history, phase = {each: {} for each in (None, "A", "B", "C")}, random.uniform(0, 12)
    for number, month in enumerate(MONTHS):
        is_last, season = month == MONTHS[-1], 0.18 * np.sin(np.pi * (number + phase) / 6)
        drift = {
            name: special.expit(special.logit(rate) + season + random.normal(0, 0.1)) for name, rate in USUAL.items()
        }
        for _ in range(4 if is_last else 1):
            for scanner in "ABC":
                rates = drift | (changed if is_last and scanner == "A" else {})
                counts = some_studies(random, patients // 4 if is_last else patients, rates)
                for each in (None, scanner):
                    history[each].setdefault(month, Counter()).update(counts)
            if is_last:
                yield from ((each["scanner"], each["measure"]) for each in find_shifts(month, history, date.today()))


@pytest.mark.parametrize("patients", [20, 200, 2000])
def test_false_alarms_are_rare_at_a_site_of_any_size(patients):
    random, months = np.random.default_rng(patients), 300
    assert sum(any(shifts_in_the_last_month(random, patients)) for _ in range(months)) <= FALSE_ALARMS * months


@pytest.mark.parametrize(("measure", "rate"), [("with_fluid", 0.55), ("with_fluid", 0.05), ("refused", 0.2)])
def test_a_real_change_on_one_scanner_is_found_in_its_first_month(measure, rate):
    random = np.random.default_rng(0)
    assert sum(("A", measure) in set(shifts_in_the_last_month(random, 200, **{measure: rate})) for _ in range(40)) >= 36
