"""Applies alert rules to a result's findings."""

from collections.abc import Mapping

from pydantic import with_config
from typing_extensions import TypedDict

from pleura.node.findings import sizes, wording
from pleura.node.findings.descriptions import EFFUSION, PNEUMOTHORAX
from pleura.node.findings.record import Findings, Side, SideFindings
from pleura.node.settings.alerts import AlertRule


@with_config(use_attribute_docstrings=True)
class Alert(TypedDict):
    """One alert rule that fired on one side."""

    rule: str
    """The rule's name in the settings."""
    side: Side
    text: str
    """What was found, as a sentence."""


def raised_alerts(findings: Findings, rules: Mapping[str, AlertRule]) -> list[Alert]:
    """Return an alert for each rule and side. The list is empty for a result that needs nobody's attention."""
    return [
        Alert(rule=name, side=side, text=_describe(rule, side, findings))
        for name, rule in rules.items()
        for side, found in findings.sides.items()
        if rule.enabled and _reaches(rule, found)
    ]


def _reaches(rule: AlertRule, found: SideFindings) -> bool:
    """A lower bound counts with its value. A change that is not measurable has no rate, and is no increase."""
    per_day_ml = found.effusion_change_ml_per_day
    change_ml = None if per_day_ml is None else found.effusion_change_ml or found.effusion_change_at_least_ml
    limits_and_values = [
        (rule.volume_ml, found.effusion_ml),
        (rule.hemithorax_percent, found.effusion_percent),
        (rule.size and sizes.rank(rule.size), sizes.rank(sizes.counted_size(found))),
        (rule.increase_ml, change_ml),
        (rule.increase_ml_per_day, per_day_ml),
        (rule.pneumothorax_ml, found.pneumothorax_ml),
    ]
    return all((value or 0) >= limit for limit, value in limits_and_values if limit)


def _describe(rule: AlertRule, side: Side, findings: Findings) -> str:
    found = findings.sides[side]
    parts = []
    if rule.pneumothorax_ml:
        parts.append(wording.sentence(PNEUMOTHORAX.on(side), findings).removesuffix("."))
    if rule.limits.keys() - {"pneumothorax_ml"}:
        share = rule.hemithorax_percent and f"{found.effusion_percent:.0f}% of the hemithorax"
        facts = [wording.volume(EFFUSION, found), rule.size and sizes.counted_size_words(found), share]
        parts.append(f"{EFFUSION.on(side).name}: {', '.join(str(each) for each in facts if each)}")
    if rule.increase_ml or rule.increase_ml_per_day:
        parts.append(wording.comparison(findings, found))
    return " ".join(f"{each}." for each in parts)
