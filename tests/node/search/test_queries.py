import csv
from contextlib import closing, nullcontext
from datetime import date

import pytest

from pleura.node.export import csv_rows
from pleura.node.health import report
from pleura.node.jobs import actions
from pleura.node.search import queries
from pleura.node.search.queries import EVERY_JOB, Filters
from pleura.node.storage.tables import State
from tests.node.harness import SteppedNode, chest
from tests.programs import postgresql

ARRIVING = {"PatientName": "Strauß", "StudyInstanceUID": "1.2.34", "SeriesInstanceUID": "1.2.5"}


@pytest.fixture(scope="module", params=[nullcontext, postgresql], ids=["sqlite", "postgresql"])
def node(request, tmp_path_factory):
    """Job 1 has a moderate effusion, job 2 is refused, and job 3 is arriving."""
    with request.param() as url:
        node = SteppedNode(tmp_path_factory.mktemp("node"), database_url=url)
        with closing(node.database):
            node.run(chest(PatientName="MÜLLER^Zoë", StudyDate="20240131", SeriesInstanceUID="1.2.3"))
            node.run(chest(PatientName="山田^太郎", StudyDate="", AccessionNumber="5%_1.2", Modality="MR")[:1])
            node.compare()
            node.send(chest(StudyDate="20240201", **ARRIVING)[:1])
            yield node


def found(node, search="", filters=EVERY_JOB):
    with node.database.read() as session:
        return [job.id for job in queries.find_jobs(session, search, filters)]


def test_a_search_sets_case_and_accents_aside_and_takes_only_whole_uids(node):
    searches = {"zoe, müller": [1], "muller": [1], "STRAUSS": [3], "山田": [2], "%": [2], "_": [2], "zoe\0": [1]}
    searches |= {"1.2.3": [1], "1.2.34": [3], "1.2": [2], "zoe strauss": [], "chest": [3, 2, 1]}
    searches |= {"mul*^z*": [1], "zoe " * 1001: [1], "Mueller, Z.": [1], "#2": [2], "9" * 18: []}
    assert {search: found(node, search) for search in searches} == searches


def test_a_job_is_found_by_an_accession_number_that_came_later(node):
    node.send(chest(AccessionNumber="Late1", **ARRIVING)[:1])
    assert found(node, "late1") == [3]


def test_filters_include_their_ends_and_no_study_without_a_date(node):
    assert found(node, filters=Filters(until=date(2024, 1, 31))) == [1]
    assert found(node, filters=Filters(since=date(2024, 2, 1))) == [3]
    assert found(node, filters=Filters(states=[State.DONE, State.REFUSED])) == [2, 1]
    assert [found(node, filters=Filters(fluid=size)) for size in ("small", "moderate", "large")] == [[1], [1], []]


def test_an_export_in_batches_has_each_job_once(node, monkeypatch):
    monkeypatch.setattr(csv_rows, "BATCH", 2)
    _, *rows = csv.reader("".join(actions.export_csv(node.database, "", EVERY_JOB, "tester")).splitlines())
    assert [row[:2] for row in rows] == [["3", "receiving"], ["2", "refused"], ["1", "done"]]


def test_health_counts_the_jobs_and_knows_the_last_delivery(node):
    with node.database.read() as session:
        health = report.examine(session, node.settings, node.spool, [])
    assert {state for state, count in health["jobs"].items() if count} == {"done", "refused", "receiving"}
    assert health["usual_time_s"] == node.jobs()[0]["took_s"]
    assert (health["destinations"][0]["pending"], bool(health["destinations"][0]["last_delivery_at"])) == (0, True)
