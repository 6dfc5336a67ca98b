"""The findings of one series, and their form in result.json."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from enum import StrEnum
from functools import cache
from typing import Any, Self

import numpy as np

from pleura.nets.labels import REPORTED, Label, LabelMap, Structure
from pleura.node.findings.geometry import Region

SMALLEST_EFFUSION_ML = 15.0
"""Less fluid than this on a side is not told apart from the network's noise, and is reported nowhere."""

Point = tuple[float, float, float]


class Side(StrEnum):
    RIGHT = "right"
    LEFT = "left"

    def label(self, structure: Structure) -> Label:
        return structure.labels[self is Side.LEFT]

    @property
    def lung(self) -> Label:
        return self.label(Structure.LUNG)

    @property
    def effusion(self) -> Label:
        return self.label(Structure.EFFUSION)


class Status(StrEnum):
    MEASURED = "measured"
    AT_LEAST = "at_least"
    NONE_DETECTED = "none_detected"
    NOT_ASSESSED = "not_assessed"


class Size(StrEnum):
    NONE = "none"
    SMALL = "small"
    MODERATE = "moderate"
    LARGE = "large"


class Direction(StrEnum):
    """How a side's fluid has changed. It has increased or decreased only if the two ranges don't overlap."""

    INCREASED = "increased"
    DECREASED = "decreased"
    NO_MEASURABLE_CHANGE = "no_measurable_change"
    NOT_COMPARABLE = "not_comparable"
    """One study did not assess the side, or has a lower bound that leaves the direction open."""


class PriorMethod(StrEnum):
    """How the prior's volumes were measured."""

    SAME = "same"
    """By the same weights as this study's."""
    MEASURED_AGAIN = "measured_again"
    """By the same weights, in a second run. The prior's own report has the volumes of other weights."""
    REVIEWED = "reviewed"
    """From outlines that a reader corrected or accepted."""
    DIFFERENT = "different"
    """By other weights, so a part of the change may come from the method."""


@dataclass(frozen=True)
class SideFindings:
    """The findings of one side. Each field is named `<structure>_<key>`, and is None where it was not measured."""

    lung_ml: float
    lung_status: Status
    effusion_status: Status
    effusion_ml: float | None = None
    effusion_reason: str | None = None
    """Why the status is `at_least` or `not_assessed`, as a clause."""
    effusion_percent: float | None = None
    """The fluid's share of the hemithorax, which is all that the pleural cavity holds."""
    effusion_hu: float | None = None
    effusion_depth_mm: float | None = None
    effusion_depth_from_mm: Point | None = None
    """The patient position of the front end of the line that the depth was taken on. It runs straight back."""
    effusion_size: Size | None = None
    effusion_range_ml: tuple[float, float] | None = None
    """The 90% range of the volume. For a volume that is `at_least`, it is the range of the part that was seen."""
    effusion_loculated: bool | None = None
    effusion_mass_like: bool | None = None
    """The fluid is hard to tell from a mass or airless lung beside it."""
    possible_effusion_ml: float | None = None
    """The volume of a doubtful part, on which the networks disagree. It is not in `effusion_ml`."""
    possible_effusion_place: str | None = None
    possible_effusion_at_mm: Point | None = None
    pneumothorax_ml: float | None = None
    """None where no gas was found, which doesn't rule it out."""
    pneumothorax_status: Status | None = None
    prior_effusion_status: Status | None = None
    prior_effusion_ml: float | None = None
    effusion_change: Direction | None = None
    effusion_change_ml: float | None = None
    """This volume less the prior's, if both are whole."""
    effusion_change_at_least_ml: float | None = None
    """The same if one is a lower bound that settles the direction. The true change is this far from zero, or more."""
    effusion_change_ml_per_day: float | None = None
    """The rate of an increase or a decrease. It is a bound if the change is one."""

    @property
    def has_fluid(self) -> bool:
        return self.effusion_status in (Status.MEASURED, Status.AT_LEAST)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{name: read(value) for name, read in _READERS if (value := stored.get(name)) is not None})


def _reader(name: str) -> Callable[[Any], Any]:
    enums = {"status": Status, "size": Size, "change": Direction}
    return enums.get(name.rpartition("_")[2]) or (lambda value: tuple(value) if isinstance(value, list) else value)


_READERS = [(each.name, _reader(each.name)) for each in fields(SideFindings)]


@dataclass(frozen=True)
class CorrectedSegment:
    """The record that a reader changed or removed one segment."""

    segment: str
    """Its name, such as "Left pleural effusion"."""
    author: str | None
    """None if the node has no users, so that nobody signed in."""
    at: str
    """The time, as in ISO 8601."""
    reason: str | None = None


@dataclass(frozen=True)
class Findings:
    right: SideFindings
    left: SideFindings
    warnings: tuple[str, ...] = ()
    complete: bool = True
    """The scan covers both sides, except perhaps for the tips of the lungs."""
    ends_in_lungs: bool = False
    """The first or last slice cuts a lung, as when the series is still arriving."""
    smallest_effusion_ml: float = SMALLEST_EFFUSION_ML
    prior_study_date: str | None = None
    """The date, as YYYY-MM-DD, of the earlier study with which each side is compared."""
    prior_study_time: str | None = None
    """Its time as HH:MM:SS, if it states one."""
    prior_job: int | None = None
    """The node's job that has the prior's result."""
    prior_interval_days: float | None = None
    prior_method: PriorMethod | None = None
    series_drawbacks: tuple[str, ...] = ()
    """The names of the series' drawbacks, such as "expiration"."""
    lung_air_ml: float | None = None
    """A rough measure of the breath, by thresholds and not by the networks, for comparing the study's series."""
    corrections: tuple[CorrectedSegment, ...] = ()
    """What readers have corrected, oldest first."""
    regions: Mapping[Label, Region] = field(default_factory=dict, repr=False, compare=False)
    """Where each label lies, for drawing it. This is not stored."""

    @property
    def sides(self) -> dict[Side, SideFindings]:
        return {Side.RIGHT: self.right, Side.LEFT: self.left}

    @property
    def reported_labels(self) -> list[Label]:
        """The labels that the results outline, in the SEG's order: those for which a volume is reported."""
        sides = self.sides.items()
        return [side.label(each) for each in REPORTED for side, found in sides if getattr(found, f"{each}_ml")]

    def keep_reported(self, labels: LabelMap) -> LabelMap:
        """Clear, in place, every label that the results don't show, and return `labels`."""
        cleared = [label for label in Label if label not in self.reported_labels]
        for plane in labels:
            highest = plane.max()
            for label in cleared:
                if label <= highest:
                    np.copyto(plane, 0, where=plane == label.value)
        return labels

    def with_warnings(self, more: Iterable[str]) -> Self:
        """Return a copy with more warnings at the end. A warning that it already has is not repeated."""
        return replace(self, warnings=tuple(dict.fromkeys((*self.warnings, *more))))

    def without_comparison(self) -> Self:
        right, left = (replace(found, **_no_comparison(SideFindings)) for found in self.sides.values())
        return replace(self, right=right, left=left, **_no_comparison(Findings))

    def as_json(self) -> dict[str, Any]:
        stored = asdict(replace(self, regions={}))
        del stored["regions"]
        return stored | {name: list(stored[name]) for name in ("warnings", "series_drawbacks", "corrections")}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Read a whole result.json of any release. Unknown keys are ignored, and missing ones are None."""
        known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
        known.update({side.value: SideFindings.from_json(stored[side]) for side in Side})
        known.update({name: tuple(stored.get(name, ())) for name in ("warnings", "series_drawbacks")})
        known["corrections"] = tuple(CorrectedSegment(**each) for each in stored.get("corrections", ()))
        known["prior_method"] = PriorMethod(stored["prior_method"]) if stored.get("prior_method") else None
        return cls(**known)


@cache
def _no_comparison(record: type[Findings | SideFindings]) -> dict[str, Any]:
    return {each.name: None for each in fields(record) if each.name.startswith("prior_") or "_change" in each.name}
