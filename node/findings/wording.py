"""The findings in words, so that the terminal, the dashboard, the report and the summary image all say the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from pleura.node.findings.descriptions import ABNORMAL, EFFUSION, READING_ORDER, Finding, Measurement, Segment
from pleura.node.findings.record import Direction, Findings, PriorMethod, SideFindings, Size, Status

RESEARCH_ONLY = "Research use only. Not a medical device."
RANGE = "90% range"
PRIOR_METHODS: dict[PriorMethod | None, str] = {
    PriorMethod.MEASURED_AGAIN: "the prior was measured again with this study's weights",
    PriorMethod.DIFFERENT: "the methods differ, since other weights measured the prior",
}
"""The clause that goes with a comparison, for the methods that need one."""


def millilitres(volume_ml: float, status: Status = Status.MEASURED) -> str:
    """A volume has no thousands separator, because half the world reads that as a decimal mark."""
    return f"{'at least ' if status is Status.AT_LEAST else ''}{volume_ml:.0f} mL"


def volume(finding: Finding, found: SideFindings) -> str | None:
    """The finding's volume, or its status where it has none. None means that nothing is said of it on this side."""
    status = finding.value(found, "status")
    if volume_ml := finding.value(found, "ml"):
        return millilitres(volume_ml, status)
    if status is None:
        return None
    return status.replace("_", " ") if finding.is_abnormal else "not found"


def volume_range(finding: Finding, found: SideFindings) -> str | None:
    if not (range_ml := finding.value(found, "range_ml")):
        return None
    is_part = finding.value(found, "status") is Status.AT_LEAST
    return f"{range_ml[0]:.0f} to {millilitres(range_ml[1])}{' for the part seen' if is_part else ''}"


def size(finding: Finding, found: SideFindings) -> str | None:
    grade = finding.value(found, "size")
    if grade in (None, Size.NONE):
        return None
    may_be_larger = finding.value(found, "status") is Status.AT_LEAST and grade is not Size.LARGE
    return f"{grade}{' or larger' if may_be_larger else ''}"


def qualifiers(finding: Finding, found: SideFindings) -> str | None:
    return ", ".join(each.words for each in finding.qualifiers if finding.value(found, each.key)) or None


def measurements(finding: Finding, found: SideFindings) -> dict[str, str | None]:
    """The finding's numbers besides its volume, by name. None stands for one that was not measured."""
    return {each.name: _measurement(each, finding, found) for each in finding.measurements}


def _measurement(measurement: Measurement, finding: Finding, found: SideFindings) -> str | None:
    value = finding.value(found, measurement.key)
    if value is None or not finding.value(found, "ml"):
        return None
    is_bound = measurement.follows_volume and finding.value(found, "status") is Status.AT_LEAST
    return f"{'at least ' if is_bound else ''}{round(value)}{measurement.unit.suffix}"


def prior_volume(found: SideFindings) -> str | None:
    """The side's fluid in the prior, or its status where it had none."""
    if not (status := found.prior_effusion_status):
        return None
    if status is Status.NOT_ASSESSED and found.effusion_change is Direction.INCREASED:
        return "indeterminate"  # It had only a doubtful part, or there would be no direction.
    return millilitres(found.prior_effusion_ml, status) if found.prior_effusion_ml else status.replace("_", " ")


def prior_time(findings: Findings) -> str:
    """The prior's date, with its time if that was less than three days before."""
    is_close = findings.prior_study_time and (findings.prior_interval_days or 0) < 3
    return f"{findings.prior_study_date} {findings.prior_study_time:.5}" if is_close else f"{findings.prior_study_date}"


def change(finding: Finding, found: SideFindings) -> str:
    """Such as "increased by 337 mL". A bound is rounded down to tens."""
    direction, change_ml = finding.value(found, "change"), finding.value(found, "change_ml")
    if bound_ml := finding.value(found, "change_at_least_ml"):
        return f"{direction} by {millilitres(_in_tens(bound_ml), Status.AT_LEAST)}"
    if direction in (Direction.INCREASED, Direction.DECREASED):
        return f"{direction} by {millilitres(abs(change_ml))}"
    if direction is None and change_ml is not None:  # The first releases stored only the difference.
        return f"{change_ml:+.0f} mL"
    return (direction or Direction.NOT_COMPARABLE).replace("_", " ")


def interval(findings: Findings) -> str | None:
    """The time since the prior, such as "9 hours" or "14 days"."""
    if (days := findings.prior_interval_days) is None:
        return None
    is_timed = days < 2 and days % 1
    count, unit = (round(days * 24), "hour") if is_timed else (round(days), "day")
    return f"{count} {unit}{'s' * (count != 1)}"


def rate(findings: Findings, found: SideFindings) -> str | None:
    """How fast the fluid rose or fell, in a unit of time that suits the interval."""
    if (per_day_ml := found.effusion_change_ml_per_day) is None or not (days := findings.prior_interval_days):
        return None
    unit_days, unit = (1 / 24, "an hour") if days < 1 else (1, "a day") if days < 60 else (30, "a month")
    bound_ml = found.effusion_change_at_least_ml
    amount_ml = _in_tens(bound_ml) * unit_days // days if bound_ml else abs(per_day_ml) * unit_days
    if amount_ml < 1:
        return None
    return f"{'at least ' * bool(bound_ml)}{millilitres(amount_ml)} {unit}"


def _in_tens(bound_ml: float) -> float:
    return abs(bound_ml) // 10 * 10


def comparison(findings: Findings, found: SideFindings) -> str:
    """All that is said of one side's fluid against the prior, as a sentence without its full stop."""
    before = ", ".join(filter(None, [prior_volume(found), interval(findings) and f"{interval(findings)} earlier"]))
    words = ", ".join(filter(None, [change(EFFUSION, found), rate(findings, found)]))
    if method := PRIOR_METHODS.get(findings.prior_method):
        words += f"; {method}"
    return f"Since the study of {prior_time(findings)}{f' ({before})' if before else ''}: {words}"


def limit(findings: Findings) -> str:
    return f"under {millilitres(findings.smallest_effusion_ml)} is not reported"


def possible_effusion(found: SideFindings) -> str | None:
    """The side's doubt as a clause, with its place and its reason."""
    if not found.possible_effusion_ml:
        return None
    amount = f"about {millilitres(found.possible_effusion_ml)} {found.possible_effusion_place}"
    return f"{amount} may be fluid, but the two networks disagree on it"


def incidental(found: SideFindings) -> list[str]:
    """The side's findings that are mentioned only when they are found, such as "pneumothorax 600 mL"."""
    return [f"{each.name} {volume(each, found)}" for each in ABNORMAL if each.only_when_found and each.is_stated(found)]


def caveat(segment: Segment, findings: Findings) -> str:
    """The clause that goes with the networks' report of a finding. It does not apply to a reader's outline."""
    return "" if any(each.segment == segment.name for each in findings.corrections) else segment.finding.caveat


def sentence(segment: Segment, findings: Findings) -> str:
    """All that the report says of one finding on one side."""
    finding, found = segment.finding, findings.sides[segment.side]
    amount = volume(finding, found)
    if range_words := volume_range(finding, found):
        amount = f"{amount} ({RANGE} {range_words})"
    words = ", ".join(filter(None, [amount, size(finding, found), qualifiers(finding, found)]))
    is_absent = finding is EFFUSION and found.effusion_status is Status.NONE_DETECTED
    if remark := limit(findings) if is_absent else finding.value(found, "reason") or caveat(segment, findings):
        words += f" ({remark})"
    if findings.prior_study_date and finding.has("change_ml"):
        words += f". {comparison(findings, found)}"
    return f"{segment.name}: {words}."


@dataclass(frozen=True)
class Row:
    """One row of the table of findings. It has a cell for the right side, and then one for the left."""

    name: str
    cells: list[str | None]
    is_detail: bool = True
    """It belongs to the finding whose volume is in a row above it."""
    statuses: tuple[Status | None, ...] = (None, None)
    """The status of each cell in the row of an abnormal finding's volume, which tables emphasise."""


def table(findings: Findings) -> list[Row]:
    """The rows that the terminal and the dashboard show. A row that would be empty on both sides is left out."""
    return [row for finding in READING_ORDER for row in _rows(finding, findings) if any(row.cells)]


def _rows(finding: Finding, findings: Findings) -> Iterator[Row]:
    sides = findings.sides.values()
    statuses = tuple(finding.value(found, "status") if finding.is_abnormal else None for found in sides)
    yield Row(finding.name.capitalize(), [volume(finding, found) for found in sides], False, statuses)
    for name, words in {RANGE: volume_range, "Size": size, "Appearance": qualifiers}.items():
        yield Row(name, [words(finding, found) for found in sides])
    for each in finding.measurements:
        yield Row(each.name, [measurements(finding, found)[each.name] for found in sides])
    if findings.prior_study_date and finding.has("change_ml"):
        yield Row(f"Fluid on {prior_time(findings)}", [prior_volume(found) for found in sides])
        since = f"in {interval(findings)}" if interval(findings) else f"since {findings.prior_study_date}"
        remark = " (the methods differ)" * (findings.prior_method is PriorMethod.DIFFERENT)
        yield Row(f"Change {since}{remark}", [change(finding, found) for found in sides])
        yield Row("Rate of change", [rate(findings, found) for found in sides])
