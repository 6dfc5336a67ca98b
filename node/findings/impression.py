"""The impression: the findings in a few sentences that can be pasted into a radiologist's report."""

import math
from collections.abc import Iterator
from datetime import date

from pleura.node.findings import wording
from pleura.node.findings.descriptions import ABNORMAL, EFFUSION
from pleura.node.findings.record import Direction, Findings, PriorMethod, Side, SideFindings, Status


def impression(findings: Findings) -> str:
    """Gas comes first, then each effusion with the larger leading, and last the sides that have none."""
    sides = findings.sides
    sentences = list(_incidental(findings))
    if all(found.effusion_status is Status.NONE_DETECTED and not found.prior_effusion_ml for found in sides.values()):
        sentences.append("no pleural effusion detected")
    else:
        first, second = sorted(sides, key=lambda side: _prominence(sides[side]), reverse=True)
        sentences += [*_fluid(findings, first, EFFUSION.name), *_fluid(findings, second, "effusion")]
        is_compared = any(found.has_fluid or found.prior_effusion_ml for found in sides.values())
        if is_compared and findings.prior_method is PriorMethod.DIFFERENT:
            sentences.append("the prior was measured by a different method")
    return " ".join(f"{words[0].upper()}{words[1:]}." for words in sentences)


def _prominence(found: SideFindings) -> tuple[float, bool, float]:
    return found.effusion_ml or 0, found.effusion_status is Status.NOT_ASSESSED, found.prior_effusion_ml or 0


def _incidental(findings: Findings) -> Iterator[str]:
    for finding in ABNORMAL:
        for side, found in findings.sides.items():
            if finding.only_when_found and (volume_ml := finding.value(found, "ml")):
                words = f"{side} {finding.name}, {_amount(volume_ml, finding.value(found, 'status'))}"
                is_unsure = wording.caveat(finding.on(side), findings)
                yield f"suspected {words}; confirm on the images" if is_unsure else words


def _fluid(findings: Findings, side: Side, noun: str) -> Iterator[str]:
    """Yield what is said of one side's fluid. Only a side that is `none_detected` is called free of it."""
    found = findings.sides[side]
    doubt = found.possible_effusion_ml and f"{_amount(found.possible_effusion_ml)} {found.possible_effusion_place}"
    before = f"; previously {_prior(findings, found)}" if found.prior_effusion_ml else ""
    if found.effusion_status is Status.NONE_DETECTED:
        yield f"no {side} {noun} detected{before}"
    elif found.effusion_ml:
        name = " ".join(filter(None, [wording.size(EFFUSION, found), side, noun]))
        amount = _amount(found.effusion_ml, found.effusion_status) + _because(found.effusion_reason)
        yield ", ".join(filter(None, [name, wording.qualifiers(EFFUSION, found), amount, _change(findings, found)]))
        if doubt:
            yield f"possible further {side} fluid, {doubt}, not counted"
    elif not doubt:
        yield f"{side} side not assessed for {noun}{_because(found.effusion_reason)}{before}"
    else:
        yield f"possible {side} {noun}, {doubt}, indeterminate{before}"
        if reason := (found.effusion_reason or "").removeprefix(wording.possible_effusion(found) or "").lstrip("; "):
            yield f"{side} side not fully assessed{_because(reason)}"


def _change(findings: Findings, found: SideFindings) -> str | None:
    """Compare a side that has fluid. A result of the first releases stored no direction, and gets no clause."""
    direction, status = found.effusion_change, found.prior_effusion_status
    if not direction or not status:
        return None
    words = direction.replace("_", " ")
    if found.prior_effusion_ml:
        return f"{words} {'with' if direction is Direction.NOT_COMPARABLE else 'from'} {_prior(findings, found)}"
    if direction is Direction.INCREASED:
        return f"{'new' if status is Status.NONE_DETECTED else words} since {_prior_day(findings)}"
    if status is Status.NOT_ASSESSED:
        return f"not comparable, as this side was not assessed on {_prior_day(findings)}"
    return f"none detected on {_prior_day(findings)}"


def _prior(findings: Findings, found: SideFindings) -> str:
    amount = _amount(found.prior_effusion_ml or 0, found.prior_effusion_status).removeprefix("about ")
    return f"{amount} on {_prior_day(findings)}"


def _prior_day(findings: Findings) -> str:
    """Name the month, since readers in different countries take the numbers of a date in different orders."""
    digits, _, time = wording.prior_time(findings).partition(" ")
    day = date.fromisoformat(digits)
    return f"{day.day} {day:%B %Y}{time and f' at {time}'}"


def _because(reason: str | None) -> str:
    return f" ({reason})" if reason else ""


def _amount(volume_ml: float, status: Status | None = None) -> str:
    is_bound = status is Status.AT_LEAST
    return f"{'at least' if is_bound else 'about'} {_rounded(volume_ml, down=is_bound)} mL"


def _rounded(volume_ml: float, *, down: bool = False) -> int:
    """A volume's range is over 12 mL and 13% to either side, so it supports tens, and from a litre only hundreds."""
    step_ml = 100 if volume_ml >= 1000 else 10 if volume_ml >= 10 else 1  # Only a reader outlines so little.
    return step_ml * math.floor(volume_ml / step_ml + (0 if down else 0.5))
