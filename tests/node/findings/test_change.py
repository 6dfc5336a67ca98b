import pytest

from pleura.node.findings import Findings, SideFindings, Status, with_change

MODELS = {"lung": "a", "effusion": "b"}


def side(volume_ml, status=None):
    return SideFindings(
        2000, Status.MEASURED, Status(status or ("measured" if volume_ml else "none_detected")), volume_ml
    )


def prior(date, right, left, models=MODELS):
    return Findings(right, left).as_json() | {"study_date": date, "models": models}


def change(priors, now=None, date="2024-06-01"):
    findings = with_change(now or Findings(side(300), side(0)), priors, study_date=date, models=MODELS)
    return findings.prior_study_date, findings.right.effusion_change_ml, findings.left.effusion_change_ml


def test_the_change_counts_from_the_latest_earlier_study():
    dates = ["2023-01-01", "2024-05-01", "2024-06-01", "2024-07-01", None]
    priors = [prior(date, side(100 + index), side(50)) for index, date in enumerate(dates)]
    assert change(priors) == ("2024-05-01", 199, -50)


def test_other_weights_are_not_compared():
    assert change([prior("2024-05-01", side(100), side(0), MODELS | {"effusion": "c"})]) == (None, None, None)


def test_a_study_without_a_date_is_not_compared():
    assert change([prior("2024-05-01", side(100), side(0))], date=None) == (None, None, None)


@pytest.mark.parametrize("inexact", [side(100, "at_least"), side(None, "not_assessed")])
def test_a_side_that_either_study_cut_off_is_not_compared(inexact):
    assert change([prior("2024-05-01", inexact, side(0))]) == ("2024-05-01", None, 0)
    assert change([prior("2024-05-01", side(100), side(0))], Findings(inexact, side(0))) == ("2024-05-01", None, 0)
    assert change([prior("2024-05-01", inexact, inexact)]) == (None, None, None)


@pytest.mark.parametrize("order", [1, -1])
def test_of_one_days_results_the_whole_one_is_taken(order):
    priors = [prior("2024-05-01", side(60, "at_least"), side(0)), prior("2024-05-01", side(100), side(0))]
    assert change(priors[::order]) == ("2024-05-01", 200, 0)
