from rich.console import Console

from pleura.cli.findings_table import findings_table
from pleura.node.findings import Findings, SideFindings, Size, Status


def printed(findings):
    console = Console(width=100)
    with console.capture() as capture:
        console.print(findings_table(findings.as_json()))
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def test_each_side_shows_its_volume_with_its_status_and_change():
    right = SideFindings(2310.4, Status.AT_LEAST, Status.AT_LEAST, 412.0, effusion_size=Size.MODERATE)
    left = SideFindings(1980.2, Status.MEASURED, Status.NONE_DETECTED, 0.0, effusion_change_ml=-40.0)
    lines = printed(Findings(right, left, prior_study_date="2024-05-01"))
    assert lines[0] == "Right Left"
    assert lines[2:6] == [
        "Pleural effusion at least 412 mL none detected",
        "Size moderate or larger",
        "Change since 2024-05-01 not comparable -40 mL",
        "Lung at least 2310 mL 1980 mL",
    ]
    assert "Impression: Moderate or larger right pleural effusion, at least 410 mL" in " ".join(lines)
    assert "Research use only" in lines[-1]


def test_an_unassessed_side_shows_no_number_and_warnings_stay_text():
    side = SideFindings(0.0, Status.MEASURED, Status.NOT_ASSESSED)
    lines = printed(Findings(side, side, warnings=("[/red] odd",)))
    assert lines[2:5] == ["Pleural effusion not assessed not assessed", "Lung not found not found", "! [/red] odd"]


def test_the_range_the_appearance_and_gas_have_rows_only_where_there_is_something_to_say():
    wet = {"effusion_range_ml": (92.0, 148.0), "effusion_loculated": True}
    gas = {"pneumothorax_ml": 600.0, "pneumothorax_status": Status.MEASURED}
    right = SideFindings(2000.0, Status.MEASURED, Status.MEASURED, 120.0, **wet)
    left = SideFindings(900.0, Status.MEASURED, Status.NONE_DETECTED, 0.0, **gas)
    assert printed(Findings(right, left))[2:7] == [
        "Pleural effusion 120 mL none detected",
        "90% range 92 to 148 mL",
        "Appearance loculated",
        "Pneumothorax 600 mL",
        "Lung 2000 mL 900 mL",
    ]
