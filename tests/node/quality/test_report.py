"""The Quality page, its API and its metrics follow what becomes of each study."""

from datetime import date, timedelta

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from pleura.nets.labels import Label
from pleura.node.jobs import actions, erasure
from pleura.node.quality.report import MOST_GROUPS, quality_report
from pleura.node.storage.tables import QualityCounts, now
from tests.node.harness import SteppedNode, chest, same_study, small_phantom
from tests.node.reviewing import accept, correct, withdraw
from tests.node.web.served import served
from tests.programs import postgresql

VOLUME, TRUTH = small_phantom()
FLUID = TRUTH == Label.LEFT_EFFUSION
FORCE = {"Manufacturer": "SIEMENS", "ManufacturerModelName": "Force", "StationName": "<CT2>"}
COUNTS = ("studies", "refused", "with_fluid", "accepted", "corrected")


def report(node, **options):
    with node.database.read() as session:
        return quality_report(session, node.settings, **options)


def counted(groups):
    return {each["name"]: tuple(each[name] for name in COUNTS) for each in groups}


@pytest.fixture(params=["sqlite", "postgresql"])
def any_node(request, tmp_path):
    if request.param == "sqlite":
        yield SteppedNode(tmp_path)
        return
    with postgresql() as url:
        yield (node := SteppedNode(tmp_path, database_url=url))
        node.database.close()


def test_each_study_counts_once_as_the_networks_drew_it_until_it_is_withdrawn_or_erased(any_node):
    node, study = any_node, same_study() | FORCE | {"StudyDate": "20240105"}
    node.run(chest(**study))
    node.run(chest(**study)[:1], quiet_s=60)  # A refused series of a study that has a result.
    node.run(chest(130.0, StudyDate="20240220", **FORCE))
    node.run(chest(StudyDate="20240221")[:1], quiet_s=60)
    accept(node, 3)
    correct(node, 1, np.where(FLUID, 0, TRUTH), accepted=True)
    node.run()
    node.ask(actions.run_again, 5)
    assert node.run()[-1]["result"]["left"]["effusion_status"] == "none_detected"

    found = report(node)
    assert counted(found["months"]) == {"2024-02": (2, 1, 1, 1, 0), "2024-01": (1, 0, 1, 0, 1)}
    assert counted(found["scanners"])["SIEMENS Force (<CT2>)"] == (2, 0, 2, 1, 1)
    (models,) = found["models"]
    assert (models["name"], models["studies"], models["corrected_sides"]) == ("effusion-1 lung-1", 3, 1)
    assert models["mean_error_ml"] == pytest.approx(VOLUME.grid.volume_ml(FLUID), abs=0.1)
    assert counted(report(node, months=1, scanner="SIEMENS Force (<CT2>)")["months"]) == {"2024-02": (1, 0, 1, 1, 0)}

    withdraw(node, 6)
    erasure.erase(node.settings, node.database, node.spool, 3, "study", "tester")
    assert counted(report(node)["months"]) == {"2024-02": (1, 1, 0, 0, 0)}
    assert (found["withdrawn"], report(node)["withdrawn"]) == (0, 1)
    assert not any("SIEMENS" in each["name"] for each in report(node)["scanners"])


def test_a_study_without_a_usable_date_counts_in_the_month_of_its_arrival(node):
    for day in ("", "29990101"):
        node.run(chest(StudyDate=day)[:1], quiet_s=60)
    assert counted(report(node)["months"]) == {f"{now():%Y-%m}": (2, 2, 0, 0, 0)}


def add_counts(node, month, scanner, studies, is_live=True, **counts):
    names = ("refused", "with_fluid", "not_assessed", "accepted", "corrected", "corrected_sides")
    values = dict.fromkeys((*names, "error_ml", "absolute_error_ml"), 0) | {"models": "a-1"} | counts
    with node.database.write() as session:
        session.add(QualityCounts(month=month, scanner=scanner, is_live=is_live, studies=studies, **values))


def test_a_shift_is_on_the_page_and_in_the_metrics_whose_labels_are_bounded(tmp_path):
    this_month, long_ago = f"{now():%Y-%m}", f"{date.today() - timedelta(days=100):%Y-%m}"
    with served(tmp_path) as node:
        assert "No study has an outcome yet" in node.get("/quality").text
        for scanner, with_fluid in (("<CT1>", 120), ("CT2", 52)):
            add_counts(node, long_ago, scanner, 1000, with_fluid=250)
            add_counts(node, this_month, scanner, 200, with_fluid=with_fluid)
        add_counts(node, this_month, "CT2", 300, is_live=False, with_fluid=300)  # As when priors are fetched.
        for number in range(50):
            add_counts(node, long_ago, f"station {number}", 1, models=f"b-{number}")

        found = node.get("/api/quality").json()
        assert [(each["scanner"], each["measure"], each["count"]) for each in found["shifts"]] == [
            (None, "with_fluid", 172),
            ("<CT1>", "with_fluid", 120),
        ]
        assert sum(each["studies"] for each in found["scanners"]) == 2750
        page = node.get("/quality", params={"scanner": "<CT1>"}).text
        assert ("60% (120 of 200)" in page, "&lt;CT1&gt;" in page, "<CT1>" in page) == (True, True, False)
        metrics = {each.name: each.samples for each in text_string_to_metric_families(node.get("/metrics").text)}
    assert {each.labels["scanner"] for each in metrics["pleura_quality_shift"]} == {"", "<CT1>"}
    studies = {(each.labels["by"], each.labels["group"]): each.value for each in metrics["pleura_quality_studies"]}
    assert (studies["month", this_month], len(studies)) == (700, 2 + MOST_GROUPS + 1 + MOST_GROUPS)
