from dataclasses import replace

import pytest
from pydantic import ValidationError

from pleura.node.findings import Findings, Size, Status
from pleura.node.findings.alerts import raised_alerts
from pleura.node.findings.sizes import counted_size_words
from pleura.node.settings import Settings
from tests.node.findings.test_change import compared, side, visit


def fired(findings, **rules):
    findings = findings if isinstance(findings, Findings) else Findings(side(0), findings)
    return {each["rule"]: each["text"] for each in raised_alerts(findings, Settings(alerts=rules).alerts)}


@pytest.mark.parametrize(
    ("found", "words"),
    [
        (side(1440), "large"),
        (side(1440, "at_least"), "large"),
        (side(594, "at_least"), "may be large"),
        (replace(side(250, "at_least"), effusion_size=Size.MODERATE), "may be large"),
        (side(40, "at_least"), "may be moderate"),
        (replace(side(689), effusion_percent=43), "large"),
        (replace(side(689), effusion_percent=43, effusion_size=Size.MODERATE), "moderate"),
        (side(40), "small"),
        (side(None), "none"),
    ],
)
def test_fluid_without_a_grade_or_with_only_a_bound_still_has_a_size(found, words):
    assert counted_size_words(found) == words


def test_the_default_rules_catch_a_moderate_effusion_that_fills_a_small_side():
    found = replace(side(689), effusion_percent=43.0, effusion_size=Size.MODERATE)
    assert fired(found) == {"hemithorax": "Left pleural effusion: 689 mL, 43% of the hemithorax."}
    assert fired(replace(found, effusion_percent=25.0)) == {}
    assert list(fired(side(1440))) == ["large", "volume"]
    assert list(fired(replace(side(0), pneumothorax_ml=600, pneumothorax_status=Status.MEASURED))) == ["pneumothorax"]


def test_growth_must_be_measurable_and_may_be_a_bound():
    assert "increased by 337 mL" in fired(compared(side(588), visit("20240601", side(251))))["growth"]
    assert "by at least 500 mL" in fired(compared(side(594, "at_least"), visit("20240601", side(92))))["growth"]
    assert "growth" not in fired(compared(side(2310), visit("20240601", side(2000))))
    assert "growth" not in fired(compared(side(251), visit("20240601", side(1097))))


def test_a_sites_rule_needs_all_its_limits_on_one_side_and_leaves_the_other_defaults():
    fast = {"volume_ml": 500, "increase_ml_per_day": 100}
    assert list(fired(compared(side(588), visit("20240601", side(251))), fast=fast)) == ["growth", "fast"]
    assert list(fired(compared(side(588), visit("20240501", side(251))), fast=fast)) == ["growth"]
    assert list(fired(side(1440), large={"enabled": False}, volume={"volume_ml": 1500})) == []
    with pytest.raises(ValidationError, match="give the rule a limit"):
        fired(side(0), everything={})
