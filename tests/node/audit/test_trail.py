import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.jobs import actions
from pleura.node.search.queries import EVERY_JOB
from pleura.node.storage.tables import Event
from tests.node.harness import chest
from tests.node.web.served import served

MIDNIGHT = datetime(2024, 3, 2).astimezone(UTC)


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Job N is the study 1.2.N with the accession number AN."""
    with served(tmp_path_factory.mktemp("node")) as node:
        for number in (1, 2):
            node.send(chest(StudyInstanceUID=f"1.2.{number}", AccessionNumber=f"A{number}")[:1])
        with node.database.write() as session:
            for moment, actor in ((MIDNIGHT - timedelta(seconds=1), "ann@::1"), (MIDNIGHT, "anna@10.0.0.2")):
                session.add(Event(at=moment, kind="signed in", actor=actor))
            actions.record_listing(session, [2, 1], "anna@10.0.0.3")
            actions.record_listing(session, [11, 21, 2], "Ann")
            actions.submit(session, "pacs", ["1.2.1", "1.2.11"], "root")
        actions.export_csv(node.database, "", EVERY_JOB, "all")
        actions.export_csv(node.database, "A2", EVERY_JOB, "second")
        yield node


ABOUT_THE_FIRST = ["all", "root", "anna@10.0.0.3", "SCANNER@10.0.0.1"]


@pytest.mark.parametrize(
    ("filters", "actors"),
    [
        ({"until": "2024-03-01"}, ["ann@::1"]),
        ({"since": "20240302", "until": "20240302"}, ["anna@10.0.0.2"]),
        ({"user": "ann", "since": "1000-01-01", "until": "9999-12-31"}, ["Ann", "ann@::1"]),
        ({"user": "anna@10.0.0.3"}, ["anna@10.0.0.3"]),
        ({"user": "ann_"}, []),
        ({"study": "1.2.1"}, ABOUT_THE_FIRST),
        ({"study": "A1"}, ABOUT_THE_FIRST),
        ({"study": "A2", "user": "ann"}, ["Ann"]),
        ({"study": "1.2"}, []),
    ],
)
def test_the_command_and_the_api_filter_alike_by_day_user_and_study(node, filters, actors):
    flags = [f"--{name}={value}" for name, value in filters.items()]
    printed = CliRunner().invoke(app, ["jobs", "audit", "--json", "--data-dir", str(node.settings.data_dir), *flags])
    assert [entry["who"] for entry in json.loads(printed.stdout)] == actors
    assert node.get("/api/audit", params=filters).json() == {"entries": json.loads(printed.stdout), "older": None}


def test_the_api_gives_the_trail_in_pages(node):
    first = node.get("/api/audit?study=A1&limit=3").json()
    second = node.get(f"/api/audit?study=A1&limit=3&before={first['older']}").json()
    assert ([entry["who"] for entry in first["entries"] + second["entries"]], second["older"]) == (
        ABOUT_THE_FIRST,
        None,
    )
