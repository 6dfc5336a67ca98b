"""A patient's effusion volumes over time, laid out as a chart. Positions are percentages, from the top left."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Self

from pleura.node.findings import PriorMethod, Side, SideFindings, Status, Visit

LEAST_TOP_ML = 100
MOST_STEPS = 5
DATES_APART = 40
"""A date takes a quarter of the summary's curve, and one at either end lies wholly on the inner side of its point."""


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    visit: Visit
    found: SideFindings


@dataclass(frozen=True)
class Chart:
    visits: Sequence[Visit]
    top_ml: int
    step_ml: int

    @classmethod
    def of(cls, visits: Sequence[Visit]) -> Self:
        volumes_ml = [found.effusion_ml or 0 for visit in visits for found in visit.findings.sides.values()]
        most_ml = max([LEAST_TOP_ML, *volumes_ml])
        power = 10 ** math.floor(math.log10(most_ml / MOST_STEPS))
        step_ml = next(power * factor for factor in (1, 2, 5, 10) if power * factor * MOST_STEPS >= most_ml)
        return cls(visits, step_ml * math.ceil(most_ml / step_ml), step_ml)

    @property
    def has_doubts(self) -> bool:
        return not all(is_sure for side in Side for *_, is_sure in self.lines(side))

    def levels(self) -> list[tuple[float, int]]:
        return [(self._y(volume_ml), volume_ml) for volume_ml in range(0, self.top_ml + 1, self.step_ml)]

    def dates(self) -> list[tuple[float, date]]:
        """The last, and those before it that have room."""
        labels: list[tuple[float, date]] = []
        for visit in reversed(self.visits):
            if not labels or labels[-1][0] - self._x(visit) >= DATES_APART:
                labels.append((self._x(visit), visit.when.day))
        return labels

    def points(self, side: Side) -> list[Point]:
        """A side that was not assessed has none: it must not be drawn as dry."""
        sides = [(visit, visit.findings.sides[side]) for visit in self.visits]
        return [
            Point(self._x(visit), self._y(found.effusion_ml or 0), visit, found)
            for visit, found in sides
            if found.effusion_status is not Status.NOT_ASSESSED
        ]

    def lines(self, side: Side) -> list[tuple[Point, Point, bool]]:
        """Each with whether its slope is the patient's own: both volumes are whole, and the methods don't differ."""
        return [
            (one, other, is_alike and Status.AT_LEAST not in (one.found.effusion_status, other.found.effusion_status))
            for one, other in pairwise(self.points(side))
            for is_alike in [one.visit.method(other.visit.models) is not PriorMethod.DIFFERENT]
        ]

    def _x(self, visit: Visit) -> float:
        first, last = self.visits[0].when.moment, self.visits[-1].when.moment
        return round(3 + 94 * (visit.when.moment - first) / (last - first), 2) if last > first else 50

    def _y(self, volume_ml: float) -> float:
        return round(100 * (1 - volume_ml / self.top_ml), 2)
