"""Whether a version may replace the current one. Both are run now, so that no stale figure can decide it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

from pleura.nets.labels import Structure
from pleura.nets.registry import Registry
from pleura.train.dataset import DataError, Dataset
from pleura.train.evaluation.case_result import RELEVANT_ML
from pleura.train.evaluation.comparison import Comparison, Difference, compare, unseen_by_both
from pleura.train.evaluation.scoring import Evaluation, StatusCallback, evaluate, why_unscored
from pleura.train.evaluation.version_set import VersionSet

DICE_TOLERANCE = 0.002
"""A smaller fall should not hold back a version that is made to be faster, or to raise fewer false alarms."""
FEWEST_PATIENTS = 10
"""Of each kind that is needed. Ten patients show a fault that strikes one in four, 19 times in 20."""
DICE_MARGIN = 0.02
"""The 95% interval of the change in Dice must rule out a fall of this much."""


@dataclass(frozen=True)
class PromotionCheck:
    comparison: Comparison
    regressions: list[str]
    """Each way in which the version is worse than the current one, as a clause."""
    missing: list[str]
    """Each kind of evidence of which there is too little, as a clause."""


def check_promotion(
    registry: Registry,
    version: str,
    dataset: Dataset,
    *,
    device: str | None = None,
    on_status: StatusCallback = lambda _: None,
) -> PromotionCheck:
    """Run the current versions with and without `version`, and compare what the node would report.

    Raises `DataError` unless the data set gives a Dice for every structure that the version learns from. For an
    anatomy version, those are the lung and the effusion.
    """
    card = registry.card(version)
    task = card.structure
    current = VersionSet.named(registry, {})
    candidate = current.replaced(registry, [card])
    cases = unseen_by_both(dataset.cases(), candidate, current)

    def not_comparable(structure: Structure) -> DataError:
        return DataError(
            f"{dataset.folder} has no expert-labelled {structure} of a patient that {version}, {current.names(task)} "
            "and the versions that run with them never saw, so they can't be compared; "
            "hold some patients out of training, or use --force."
        )

    for structure in task.learns_from:
        if all(why_unscored(case, structure, candidate) for case in cases):
            raise not_comparable(structure)
    new, old = (
        evaluate(dataset, cases, each, registry, device=device, on_status=on_status) for each in (candidate, current)
    )
    comparison = compare(new, old)
    dice = {each.structure: each for each in comparison.differences if each.metric == "dice"}
    for structure in task.learns_from:
        if structure not in dice:  # Labels that hold none of a structure can't show what a version finds.
            raise not_comparable(structure)
    regressions = [
        f"the {structure}'s mean Dice falls from {each.baseline_mean:.3f} to {each.mean:.3f}"
        for structure, each in dice.items()
        if each.change.value < -DICE_TOLERANCE
    ]
    regressions += [f"{name} rise from {was} to {now}" for name, (now, was) in comparison.errors.items() if now > was]
    missing = [*_too_few_patients(new, old, task.learns_from)]
    missing = missing or [*_too_uncertain([dice[structure] for structure in task.learns_from])]
    return PromotionCheck(comparison, regressions, missing)


def _too_few_patients(new: Evaluation, old: Evaluation, structures: Sequence[Structure]) -> Iterator[str]:
    for structure in structures:
        old_patients = _patients_by_kind(old, structure)
        for kind, patients in _patients_by_kind(new, structure).items():
            if (count := len(patients & old_patients[kind])) < FEWEST_PATIENTS:
                yield f"unseen patients {kind}: {count} of the {FEWEST_PATIENTS} that are needed"


def _patients_by_kind(evaluation: Evaluation, structure: Structure) -> dict[str, set[str]]:
    """The unseen patients who show how well the structure is drawn and, for fluid, those who show false alarms."""
    cases = [
        (each.case.patient, sides)
        for each in evaluation.results
        if structure not in each.seen and (sides := each.sides_of(structure))
    ]
    if structure is Structure.LUNG:
        drawn = {patient for patient, sides in cases if any(side.score and side.labelled_ml for side in sides)}
        return {"whose lungs an expert drew": drawn}
    return {
        f"in whom an expert drew {RELEVANT_ML:g} mL of fluid or more on a side": {
            patient for patient, sides in cases if any(side.relevant for side in sides)
        },
        "who are labelled free of fluid": {
            patient for patient, sides in cases if all(side.labelled_absent for side in sides)
        },
    }


def _too_uncertain(differences: Sequence[Difference]) -> Iterator[str]:
    for each in differences:
        change = each.change
        if change.low < -DICE_MARGIN and change.value >= -DICE_TOLERANCE:
            needed = ceil(change.patients * ((change.value - change.low) / (change.value + DICE_MARGIN)) ** 2)
            yield (
                f"the {each.structure}'s Dice may fall by up to {-change.low:.3f} (95% interval), and ruling out "
                f"a fall of {DICE_MARGIN} takes about {needed} such patients in place of {change.patients}"
            )
