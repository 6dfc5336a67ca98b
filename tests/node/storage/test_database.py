"""What an earlier release stored must open in this one."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from pleura.node.quality.report import quality_report
from pleura.node.search.queries import Filters, find_jobs
from pleura.node.settings import SettingsError
from pleura.node.storage.tables import Base
from tests.node.harness import SteppedNode

FIRST_FORMAT = Path(__file__).with_name("first_format.tar.xz")
"""A data directory of generated phantoms, as the first release left it. It is never made again."""


def test_the_migrations_give_the_tables(node):
    with node.database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_a_data_directory_in_the_first_format_has_every_job_and_goes_on(tmp_path):
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(tmp_path, filter="data")
    node = SteppedNode(tmp_path)
    assert [(job["accession"], job["state"], job["images"]) for job in node.jobs()] == [
        ("DONE", "done", 30),
        ("REFUSED", "refused", 1),
        ("UNSENT", "delivering", 30),
        ("ARRIVING", "receiving", 2),
    ]
    with node.database.read() as session:
        (counted,) = quality_report(session, node.settings)["scanners"]
    assert (counted["name"], counted["studies"], counted["with_fluid"]) == ("Not recorded", 2, 2)
    # The inbox holds one image of the last series again, and a new one.
    done, _, unsent, arriving = node.run(quiet_s=60)
    assert done["result"]["left"]["effusion_size"] == "moderate"
    del unsent["result"]["impression"]  # The API adds one to a result that was stored without.
    assert [json.loads(path.read_text()) for path in node.delivered("result.json")] == [unsent["result"]]
    assert (unsent["state"], arriving["images"], "too few slices (3," in arriving["reason"]) == ("done", 3, True)


def test_a_stored_effusion_without_a_grade_is_ranked_by_its_volume(tmp_path):
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "pleura.db")) as connection, connection:
        ungraded = "json_set(result, '$.left.effusion_size', NULL, '$.left.effusion_ml', 1440)"
        connection.execute(f"UPDATE jobs SET result = {ungraded} WHERE id = 1")
        connection.execute("UPDATE catalogue SET fluid = 0 WHERE id = 1")
    with SteppedNode(tmp_path).database.read() as session:
        found = [[job.id for job in find_jobs(session, filters=Filters(fluid=size))] for size in ("large", "small")]
    assert found == [[1], [3, 1]]


def test_stored_jobs_are_found_by_other_spellings_and_by_an_accession_number_that_came_later(tmp_path):
    with tarfile.open(FIRST_FORMAT) as archive:
        archive.extractall(tmp_path, filter="data")
    with closing(sqlite3.connect(tmp_path / "pleura.db")) as connection, connection:
        connection.execute("UPDATE studies SET patient_name = 'Müller-Wałęsa^Zoë=山田' WHERE id = 2")
        connection.execute("UPDATE catalogue SET words = 'refused muller-wałesa zoe=山田 chest ct-24-5' WHERE id = 2")
    searches = ("mueller", "walesa, z.", "山田", "ct245", "CT-24-5", "refused chest")
    with SteppedNode(tmp_path).database.read() as session:
        assert [[job.id for job in find_jobs(session, search)] for search in searches] == [[2]] * len(searches)


def test_what_a_later_release_stored_is_left_alone(node, tmp_path):
    with closing(sqlite3.connect(tmp_path / "pleura.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(SettingsError, match="database has format 9999, from a later pleura"):
        SteppedNode(tmp_path)
    (node.spool.root / "FORMAT").write_text("2")
    with pytest.raises(SettingsError, match=r"spool .* has format 2, from a later pleura"):
        SteppedNode(tmp_path)


def test_a_password_with_an_at_sign_is_not_shown(tmp_path):
    with pytest.raises(SettingsError, match="as %40") as failure:
        SteppedNode(tmp_path, database_url="postgresql://me:P@sesame@127.0.0.1/pleura")
    assert "sesame" not in str(failure.value)
