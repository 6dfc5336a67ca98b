"""Whether a version may replace the current one. Both are run now, so that no stale figure can decide it."""

from dataclasses import dataclass

from pleura.nets.registry import Registry
from pleura.train.dataset import DataError, Dataset
from pleura.train.evaluation.comparison import Comparison, compare, fair_cases
from pleura.train.evaluation.lineup import Lineup
from pleura.train.evaluation.scoring import Say, evaluate, why_unscored

DICE_TOLERANCE = 0.002
"""A smaller fall should not hold back a version that is made to be faster, or to raise fewer false alarms."""


@dataclass(frozen=True)
class Trial:
    comparison: Comparison
    objections: list[str]
    """Each way in which the version is worse, as a clause."""


def trial(
    registry: Registry, version: str, dataset: Dataset, *, device: str | None = None, say: Say = lambda _: None
) -> Trial:
    card = registry.card(version)
    current = Lineup.named(registry, {})
    candidate = current.replaced([card])
    cases = fair_cases(dataset.cases(), candidate, current)
    nothing_to_compare = DataError(
        f"{dataset.folder} has no expert-labelled {card.structure} of a patient that neither {version} nor "
        f"{current.names(card.structure)} was trained on, so they can't be compared; "
        "hold some patients out of training, or use --force."
    )
    if all(why_unscored(case, card.structure, candidate) for case in cases):
        raise nothing_to_compare
    new, old = (evaluate(dataset, cases, each, registry, device=device, say=say) for each in (candidate, current))
    comparison = compare(new, old)
    dice = next((each for each in comparison.differences if each.metric == "dice"), None)
    if not dice:  # Expert labels that hold none of the structure show false alarms, but not what a version finds.
        raise nothing_to_compare
    objections = [f"{name} rise from {was} to {now}" for name, (now, was) in comparison.faults.items() if now > was]
    if dice.change.value < -DICE_TOLERANCE:
        objections.insert(0, f"mean Dice falls from {dice.baseline_mean:.3f} to {dice.mean:.3f}")
    return Trial(comparison, objections)
