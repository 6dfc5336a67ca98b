from dataclasses import replace

import pytest

from pleura.node.findings import Findings, PriorMethod, SideFindings, Status, StudyTime, Visit, with_change, wording
from pleura.node.findings.change import differs_materially
from pleura.node.findings.descriptions import EFFUSION
from pleura.node.series.attributes import iso_study_time

MODELS = {"lung": "a", "effusion": "b"}


def side(volume_ml, status=None):
    status = status or ("measured" if volume_ml else "not_assessed" if volume_ml is None else "none_detected")
    return SideFindings(2000, Status.MEASURED, Status(status), volume_ml)


def doubtful(volume_ml, also_cut=False):
    found = replace(side(None), possible_effusion_ml=volume_ml, possible_effusion_place="at the base")
    return replace(found, effusion_reason=wording.possible_effusion(found) + "; the scan cuts it off" * also_cut)


def at(text):
    day, _, time = text.partition(" ")
    return StudyTime.of(iso_study_time(day, time))


def visit(when, left, right=None, **others):
    return replace(Visit(1, at(when), Findings(right or side(0), left), MODELS), **others)


def compared(left, *visits, when="20240603 0900"):
    return with_change(Findings(side(0), left), visits, when=at(when), models=MODELS)


def test_the_rate_of_a_bound_claims_no_more_than_the_bound():
    found = compared(side(573, "at_least"), visit("20240602 0900", side(0)))
    assert wording.comparison(found, found.left).endswith("increased by at least 570 mL, at least 570 mL a day")


@pytest.mark.parametrize("order", [1, -1])
def test_studies_are_ordered_by_date_and_time_and_compared_within_a_day(order):
    visits = [visit("20240601 0800", side(1097)), visit("20240601 1700", side(251)), visit("20240604", side(0))][
        ::order
    ]
    later = compared(side(588), *visits)
    assert (later.left.effusion_change_ml, later.left.effusion_change_ml_per_day) == (337, 202.2)
    assert wording.comparison(later, later.left) == (
        "Since the study of 2024-06-01 17:00 (251 mL, 40 hours earlier): increased by 337 mL, 202 mL a day"
    )
    drained = compared(side(251), *visits, when="20240601 1700")
    assert wording.comparison(drained, drained.left).endswith("9 hours earlier): decreased by 846 mL, 94 mL an hour")


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("20240601", "20240601 1700"),
        ("20240601 000000", "20240601 1700"),
        ("20240601 1655", "20240601 17"),
        ("20240601", ""),
    ],
)
def test_studies_whose_order_is_unknown_or_that_are_one_examination_are_not_compared(earlier, later):
    assert compared(side(300), visit(earlier, side(100)), when=later) == Findings(side(0), side(300))


@pytest.mark.parametrize(
    ("before", "now", "words", "quoted"),
    [
        (side(92), side(594, "at_least"), "increased by at least 500 mL", "92 mL"),
        (side(594, "at_least"), side(92), "decreased by at least 500 mL", "at least 594 mL"),
        (side(594), side(92, "at_least"), "not comparable", "594 mL"),
        (side(92, "at_least"), side(594), "not comparable", "at least 92 mL"),
        (side(92, "at_least"), side(594, "at_least"), "not comparable", "at least 92 mL"),
        (side(None), side(594), "not comparable", "not assessed"),
        (side(594), side(None), "not comparable", "594 mL"),
        (doubtful(20), side(671), "increased by at least 630 mL", "indeterminate"),
        (side(671), doubtful(20), "decreased by at least 630 mL", "671 mL"),
        (doubtful(20), side(60), "not comparable", "not assessed"),
        (doubtful(20), side(0), "not comparable", "not assessed"),
        (doubtful(20, also_cut=True), side(671), "not comparable", "not assessed"),
        (side(500), side(600), "no measurable change", "500 mL"),
        (replace(side(500), effusion_range_ml=(420, 900)), side(800), "no measurable change", "500 mL"),
        (side(500), side(800), "increased by 300 mL", "500 mL"),
        (side(0), side(20), "no measurable change", "none detected"),
        (side(60), side(0), "decreased by 60 mL", "60 mL"),
    ],
)
def test_the_direction_follows_from_both_ranges_and_the_prior_is_always_quoted(before, now, words, quoted):
    findings = compared(now, visit("20240501", before))
    assert (wording.change(EFFUSION, findings.left), wording.prior_volume(findings.left)) == (words, quoted)
    assert Findings.from_json(findings.as_json()) == findings


def test_a_bound_is_never_stored_as_an_exact_change():
    left = compared(side(594, "at_least"), visit("20240501", side(92))).left
    assert (left.effusion_change_ml, left.effusion_change_at_least_ml) == (None, 502)


def test_a_study_that_assessed_neither_side_does_not_hide_an_earlier_one():
    visits = visit("20240501", side(100)), visit("20240601", side(None), side(None))
    assert compared(side(300), *visits).prior_study_date == "2024-05-01"


def test_a_prior_by_other_weights_is_quoted_with_a_caveat_unless_a_reader_reviewed_it():
    old = visit("20240501", side(100), models={"effusion": "c"})
    findings = compared(side(300), old)
    assert "(100 mL, 33 days earlier): increased by 200 mL, 6 mL a day; the methods differ" in wording.comparison(
        findings, findings.left
    )
    assert compared(side(300), replace(old, is_reviewed=True)).prior_method is PriorMethod.REVIEWED


def test_only_a_comparison_that_reads_differently_is_worth_a_new_report():
    reported = compared(side(588), visit("20240601", side(251)))
    assert not differs_materially(reported, compared(side(588), visit("20240601", side(255), job_id=2)))
    assert differs_materially(reported, compared(side(588), visit("20240601", side(300))))
    assert differs_materially(reported, compared(side(588), visit("20240602", side(251))))
    assert differs_materially(reported, with_change(reported, [], when=at("20240603"), models=MODELS))
    assert not differs_materially(compared(side(0)), compared(side(0), visit("20240601", side(0))))
    assert differs_materially(compared(side(0)), compared(side(0), visit("20240601", side(251))))
