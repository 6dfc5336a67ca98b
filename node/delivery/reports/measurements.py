"""The numbers that a report carries, each under a code of pleura's own, since LOINC and SNOMED CT have none by side."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydicom.sr.coding import Code

from pleura.node.findings.descriptions import ML, OWN_SCHEME, READING_ORDER, Segment, Unit
from pleura.node.findings.record import Findings, SideFindings, Status
from pleura.node.findings.wording import RANGE

Comparator = Literal[">=", "<="]


@dataclass(frozen=True)
class Measured:
    segment: Segment
    code: Code
    unit: str
    """A UCUM code."""
    value: int | None
    """None if the side was not assessed."""
    comparator: Comparator | None = None
    """It is set if the value is only a bound."""


def measurements(findings: Findings) -> list[Measured]:
    """Return the numbers of each finding and side in turn, beginning with its volume."""
    segments = ((finding.on(side), found) for finding in READING_ORDER for side, found in findings.sides.items())
    return [each for segment, found in segments if segment.finding.is_stated(found) for each in _of(segment, found)]


def _of(segment: Segment, found: SideFindings) -> Iterator[Measured]:
    finding = segment.finding

    def measured(key: str, name: str, unit: Unit, value: float | None, bound: Comparator | None = None) -> Measured:
        code = Code(f"{segment.side[0].upper()}.{finding.field(key)}", OWN_SCHEME, f"{segment.name}, {name}")
        ucum = "mL" if unit is ML else unit.code.value
        return Measured(segment, code, ucum, None if value is None else round(value), bound)

    bound: Comparator | None = ">=" if finding.value(found, "status") is Status.AT_LEAST else None
    volume_ml = finding.value(found, "ml")
    yield measured("ml", "volume", ML, volume_ml, bound)
    if range_ml := finding.value(found, "range_ml"):
        yield measured("low_ml", f"low end of {RANGE}", ML, range_ml[0])
        yield measured("high_ml", f"high end of {RANGE}", ML, range_ml[1], bound)
    for each in finding.measurements:
        if volume_ml and (value := finding.value(found, each.key)) is not None:
            yield measured(each.key, each.name.lower(), each.unit, value, bound if each.follows_volume else None)
    if (change_ml := finding.value(found, "change_ml")) is not None:
        yield measured("change_ml", "change since prior", ML, change_ml)
    elif change_ml := finding.value(found, "change_at_least_ml"):
        yield measured("change_ml", "change since prior", ML, change_ml, ">=" if change_ml > 0 else "<=")
