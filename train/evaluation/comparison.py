"""Two lineups on the same cases: those whose patients neither saw."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from pleura.nets.labels import Structure
from pleura.train.dataset import Case
from pleura.train.evaluation.lineup import Lineup
from pleura.train.evaluation.metrics import BOTH
from pleura.train.evaluation.scoring import RELEVANT_ML, Evaluation, Outcome
from pleura.train.evaluation.statistics import Estimate, paired_t_test, patient_means

COMPARED = ("dice", "iou", "hd95", "absolute_error_ml")
FAULTS: dict[str, Callable[[Outcome], int]] = {
    f"missed sides of {RELEVANT_ML:g} mL or more": lambda outcome: len(outcome.missed_sides),
    "false alarms": lambda outcome: outcome.false_alarm,
    "cases with a swapped side": lambda outcome: outcome.swapped,
}


@dataclass(frozen=True)
class Difference:
    structure: Structure
    metric: str
    mean: float
    baseline_mean: float
    change: Estimate
    p_value: float


@dataclass(frozen=True)
class Comparison:
    lineup: Lineup
    baseline: Lineup
    cases: int
    differences: Sequence[Difference]
    faults: dict[str, tuple[int, int]]
    """How many of each the lineup has, and how many the baseline."""


def fair_cases(cases: Sequence[Case], lineup: Lineup, baseline: Lineup) -> list[Case]:
    differing = set(lineup.differences(baseline))
    return [case for case in cases if not differing & (lineup.seen(case) | baseline.seen(case))]


def compare(evaluation: Evaluation, baseline: Evaluation) -> Comparison:
    rivals = {outcome.case.id: outcome for outcome in baseline.outcomes}
    outcomes = {outcome.case.id: outcome for outcome in evaluation.outcomes if outcome.case.id in rivals}
    cases = fair_cases([outcome.case for outcome in outcomes.values()], evaluation.lineup, baseline.lineup)
    pairs = [(outcomes[case.id], rivals[case.id]) for case in cases]
    structures = evaluation.lineup.differences(baseline.lineup)
    return Comparison(
        evaluation.lineup,
        baseline.lineup,
        len(pairs),
        [difference for structure in structures for difference in _differences(pairs, structure)],
        {
            name: (sum(count(new) for new, _ in pairs), sum(count(old) for _, old in pairs))
            for name, count in ({} if evaluation.lineup.for_pictures else FAULTS).items()
        },
    )


def _differences(pairs: list[tuple[Outcome, Outcome]], structure: Structure) -> Iterator[Difference]:
    scores = [
        (new.case.patient, new.scores[structure][BOTH], old.scores[structure][BOTH])
        for new, old in pairs
        if structure in new.scores and not isnan(new.scores[structure][BOTH].dice)
    ]
    for metric in COMPARED:
        values = [(patient, getattr(new, metric), getattr(old, metric)) for patient, new, old in scores]
        if values := [(patient, new, old) for patient, new, old in values if not isnan(new - old)]:
            change, p_value = paired_t_test((patient, new - old) for patient, new, old in values)
            mean = float(np.mean(patient_means((patient, new) for patient, new, _ in values)))
            yield Difference(structure, metric, mean, mean - change.value, change, p_value)
