"""The impression: the findings in a few sentences that can be pasted into a radiologist's report."""

import math
from collections.abc import Iterator

from pleura.node.findings import wording
from pleura.node.findings.descriptions import ABNORMAL, EFFUSION
from pleura.node.findings.record import Findings, Side, SideFindings, Status


def impression(findings: Findings) -> str:
    """Gas comes first, then each effusion with the larger leading, and last the sides that have none."""
    sides = sorted(findings.sides.items(), key=lambda each: (-(each[1].effusion_ml or 0), not each[1].effusion_reason))
    if all(found.effusion_status is Status.NONE_DETECTED for _, found in sides):
        fluid = ["no pleural effusion detected"]
    else:
        nouns = (EFFUSION.name, "effusion")
        fluid = [words for (side, found), noun in zip(sides, nouns, strict=True) for words in _fluid(side, found, noun)]
    return " ".join(f"{words[0].upper()}{words[1:]}." for words in [*_incidental(findings), *fluid])


def _incidental(findings: Findings) -> Iterator[str]:
    for finding in ABNORMAL:
        for side, found in findings.sides.items():
            if finding.only_when_found and (volume_ml := finding.value(found, "ml")):
                amount = _amount(volume_ml, finding.value(found, "status"))
                yield f"suspected {side} {finding.name}, {amount}; confirm on the images"


def _fluid(side: Side, found: SideFindings, noun: str) -> Iterator[str]:
    """Yield what is said of one side's fluid. Only a side that is `none_detected` is called free of it."""
    doubt = found.possible_effusion_ml and f"{_amount(found.possible_effusion_ml)} {found.possible_effusion_place}"
    if found.effusion_status is Status.NONE_DETECTED:
        yield f"no {side} {noun} detected"
    elif found.effusion_ml:
        name = " ".join(filter(None, [wording.size(EFFUSION, found), side, noun]))
        amount = _amount(found.effusion_ml, found.effusion_status) + _because(found.effusion_reason)
        yield ", ".join(filter(None, [name, wording.qualifiers(EFFUSION, found), amount]))
        if doubt:
            yield f"possible further {side} fluid, {doubt}, not counted"
    else:
        if doubt:
            yield f"possible {side} {noun}, {doubt}, indeterminate"
        other_reason = (found.effusion_reason or "").removeprefix(wording.possible_effusion(found) or "").lstrip("; ")
        if other_reason or not doubt:
            yield f"{side} side not {'fully ' * bool(doubt)}assessed for {noun}{_because(other_reason)}"


def _because(reason: str | None) -> str:
    return f" ({reason})" if reason else ""


def _amount(volume_ml: float, status: Status = Status.MEASURED) -> str:
    is_bound = status is Status.AT_LEAST
    return f"{'at least' if is_bound else 'about'} {_rounded(volume_ml, down=is_bound)} mL"


def _rounded(volume_ml: float, *, down: bool = False) -> int:
    """A volume's range is over 12 mL and 13% to either side, so it supports tens, and from a litre only hundreds."""
    step_ml = 100 if volume_ml >= 1000 else 10
    return step_ml * math.floor(volume_ml / step_ml + (0 if down else 0.5))
