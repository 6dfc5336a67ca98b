from datetime import date, time

from pleura.node.findings import Findings, Side, SideFindings, Status, StudyTime, Visit
from pleura.node.results.chart import Chart


def result(day, status, volume_ml, weights="1", hour=None):
    side = SideFindings(2000, Status.MEASURED, Status(status), volume_ml)
    return Visit(day, StudyTime(date(2024, 1, day), hour and time(hour)), Findings(side, side), {"effusion": weights})


def test_studies_of_one_day_are_drawn_at_their_times():
    chart = Chart.of([result(1, "measured", 100, hour=hour) for hour in (8, 9, 18)])
    assert [point.x for point in chart.points(Side.LEFT)] == [3, 12.4, 97]


def test_a_side_that_was_not_assessed_has_no_point_and_a_doubtful_slope_is_marked():
    volumes = [
        ("measured", 780),
        ("not_assessed", None),
        ("none_detected", 0),
        ("measured", 200, "2"),
        ("at_least", 400, "2"),
    ]
    chart = Chart.of([result(day, *each) for day, each in enumerate(volumes, 1)])
    assert [(point.x, point.y) for point in chart.points(Side.LEFT)] == [(3, 2.5), (50, 100), (73.5, 75), (97, 50)]
    assert [is_sure for *_, is_sure in chart.lines(Side.LEFT)] == [True, False, False]
    assert chart.levels() == [(100, 0), (75, 200), (50, 400), (25, 600), (0, 800)]


def test_a_date_that_would_run_into_the_next_is_left_out():
    chart = Chart.of([result(day, "measured", 100) for day in (1, 11, 31)])
    assert [day.day for _, day in chart.dates()] == [31, 11]


def test_dry_studies_of_one_day_can_be_drawn():
    chart = Chart.of([result(1, "none_detected", 0)] * 2)
    assert ([(point.x, point.y) for point in chart.points(Side.RIGHT)], len(chart.dates())) == ([(50, 100)] * 2, 1)
