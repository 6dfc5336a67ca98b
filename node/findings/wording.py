"""The findings in words, so that the terminal, the dashboard, the report and the summary image all say the same."""

from collections.abc import Iterator
from dataclasses import dataclass

from pleura.node.findings.descriptions import ABNORMAL, EFFUSION, READING_ORDER, Finding, Measurement, Segment
from pleura.node.findings.record import Findings, SideFindings, Size, Status

RESEARCH_ONLY = "Research use only. Not a medical device."
RANGE = "90% range"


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


def change(finding: Finding, found: SideFindings) -> str:
    change_ml = finding.value(found, "change_ml")
    if change_ml is None:
        return "not comparable"
    return f"{change_ml:+.0f} mL" if round(change_ml) else "no change"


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


def sentence(segment: Segment, findings: Findings) -> str:
    """All that the report says of one finding on one side."""
    finding, found = segment.finding, findings.sides[segment.side]
    amount = volume(finding, found)
    if range_words := volume_range(finding, found):
        amount = f"{amount} ({RANGE} {range_words})"
    words = ", ".join(filter(None, [amount, size(finding, found), qualifiers(finding, found)]))
    is_absent = finding is EFFUSION and found.effusion_status is Status.NONE_DETECTED
    if remark := limit(findings) if is_absent else finding.value(found, "reason") or finding.caveat:
        words += f" ({remark})"
    if findings.prior_study_date and finding.has("change_ml"):
        words += f". Since the study of {findings.prior_study_date}: {change(finding, found)}"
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
        yield Row(f"Since {findings.prior_study_date}", [change(finding, found) for found in sides])
