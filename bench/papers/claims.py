"""Whether a published gain shows in our runs, given how far a change of seed moves the same network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan, nan, sqrt
from statistics import fmean, variance

from scipy import stats

Scores = Mapping[str, Sequence[float]]
"""For each row, its Dice with each seed."""


@dataclass(frozen=True)
class Gain:
    value: float
    margin: float
    """Half of the 95% interval that seeds alone give it. NaN if no row was repeated."""

    @property
    def verdict(self) -> str:
        if self.value <= 0:
            return "reversed" if self.value < -self.margin else "doesn't appear"
        if isnan(self.margin):
            return "noise unknown"
        return "appears" if self.value > self.margin else "within the noise"


def seed_noise(scores: Scores) -> tuple[float, int]:
    """The standard deviation between seeds, pooled over the repeated rows, and its degrees of freedom."""
    repeated = [seeds for seeds in scores.values() if len(seeds) > 1]
    freedom = sum(len(seeds) - 1 for seeds in repeated)
    return sqrt(sum((len(seeds) - 1) * variance(seeds) for seeds in repeated) / freedom) if freedom else nan, freedom


def gain(scores: Scores, without: str, with_it: str) -> Gain:
    deviation, freedom = seed_noise(scores)
    error = deviation * sqrt(1 / len(scores[without]) + 1 / len(scores[with_it]))
    return Gain(fmean(scores[with_it]) - fmean(scores[without]), float(stats.t.ppf(0.975, freedom)) * error)
