"""The prior's slice beside today's, long after the prior's images are gone."""

from contextlib import closing

import pydicom
import pytest
from playwright.sync_api import expect
from sqlalchemy import delete, select

from pleura.node import backup
from pleura.node.jobs.retention import delete_expired
from pleura.node.results.summary_course import PICTURE_SIZE
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Job, StoredThumbnail
from pleura.node.storage.thumbnails import thumbnails_of
from tests.node.harness import chest, make_settings
from tests.node.jobs.test_erasure import erase


@pytest.fixture
def node(serve):
    """It has one result, whose images have expired."""
    node = serve(spool={"keep_images_hours": 0})
    node.run(chest(40.0, StudyDate="20260601"))
    delete_expired(node.database, node.spool, node.settings)
    assert not list(node.spool.root.rglob("*.dcm"))
    return node


def summaries(node):
    paths = sorted(node.delivered("summary.dcm"), key=lambda path: path.parent.name)
    return [pydicom.dcmread(path).pixel_array for path in paths]


def fluid_pixels(summary):
    """The area of the left effusion's tint in the prior's picture and in today's, which stand above the overview."""
    band = summary[-500 - PICTURE_SIZE[1] : -500].astype(int)
    return [((band[:, left : left + PICTURE_SIZE[0]] @ [1, -1, 0]) > 20).sum() for left in (20, 412)]


def test_the_summary_and_the_page_show_the_prior_and_the_impression_is_copied(node, page):
    _, job = node.run(chest(130.0, StudyDate="20260615"))
    prior, today = fluid_pixels(summaries(node)[1])
    assert 1000 < prior < today / 2

    page.context.grant_permissions(["clipboard-read"])
    page.goto(f"{node.url}/jobs/2")
    expect(page.locator("#prior")).to_contain_text("cm below the apex")
    pictures = page.locator("#prior img")
    assert [each.get_attribute("src").split("/")[2] for each in pictures.all()] == ["1", "2"]
    for each in pictures.all():
        expect(each).to_have_js_property("naturalWidth", 304)
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("#copy-impression")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == job["result"]["impression"]
    assert "increased from" in job["result"]["impression"]
    assert node.get("/jobs/1/thumbnails/99").status_code == node.get("/jobs/1/thumbnails/-1").status_code == 404


def test_a_backup_holds_the_pictures_and_erasing_removes_them(node, tmp_path):
    backup.back_up(node.settings, tmp_path / "backup", "tester", database_only=True)
    with node.database.read() as session:
        kept = thumbnails_of(session, 1)
    with closing(Database(make_settings(tmp_path / "backup"))) as copy, copy.read() as session:
        assert len(kept) > 5
        assert thumbnails_of(session, 1) == kept
    erase(node, 1)
    assert not node.database.column(select(StoredThumbnail.id))
    part = kept[3].jpeg[1000:1040]
    assert not any(part in path.read_bytes() for path in node.settings.data_dir.glob("pleura.db*"))


def test_a_result_of_an_earlier_release_has_an_impression_and_is_a_prior_without_a_picture(node):
    with node.database.write() as session:
        session.execute(delete(StoredThumbnail))
        job = session.get_one(Job, 1)
        words, job.result = job.result["impression"], {k: v for k, v in job.result.items() if k != "impression"}
    assert words in node.get("/jobs/1").text
    assert node.get("/api/jobs/1").json()["result"]["impression"] == words
    node.run(chest(130.0, StudyDate="20260615"))
    first, second = summaries(node)
    assert len(second) > len(first) + PICTURE_SIZE[1], "it has the curve"
    assert "Beside the prior" not in node.get("/jobs/2").text


def test_no_picture_is_kept_of_a_study_that_can_never_be_compared(serve):
    node = serve()
    node.run(chest(PatientID="ANON"))
    assert (node.states(), node.database.column(select(StoredThumbnail.id))) == (["done"], [])
