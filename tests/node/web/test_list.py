"""The list of jobs and its uploads, in Chromium."""

import gzip
import re

import nibabel
import numpy as np
import pytest
from playwright.sync_api import expect

from pleura.node.export import wording
from tests.browser import catch_up
from tests.node.harness import HALF, PhantomLabels, chest, encoded, small_phantom, zipped
from tests.node.web.served import served
from tests.programs import wait_for

ACCESSION = "8000000000000001"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Job 1 has a result and job 2 is half a series. Job 3 is refused, and job 4 waits for its destination."""
    folder = tmp_path_factory.mktemp("node")
    (share := folder / "share").mkdir()
    with served(folder / "data", destinations={"share": {"kind": "folder", "path": share}}) as node:
        node.segmenter = PhantomLabels(map(small_phantom, (0.0, 40.0)))
        node.run(chest(PatientName="O'Brien^Pat", PatientID="P", AccessionNumber=ACCESSION, StudyDate="20240301"))
        node.run(chest(0.0, PatientID="Half")[HALF:], quiet_s=600)
        node.run(chest(PatientAge="007Y", PatientID="Child"), quiet_s=600)
        share.rename(folder / "unmounted")
        node.run(chest(PatientID="Waiting-1"))
        assert node.states() == ["done", "done", "refused", "delivering"]
        yield node


def row(page, job_id):
    return page.locator("tbody").filter(has=page.locator(f"#job-{job_id}"))


def expect_jobs(page, *job_ids):
    expect(page.locator(".jobs .end small")).to_have_text([re.compile(rf"Job {each}\b") for each in job_ids])


def choose(page, files):
    payloads = [{"name": name, "mimeType": "", "buffer": content} for name, content in files.items()]
    page.locator("#upload-files").set_input_files(payloads)


def test_a_search_finds_other_spellings_and_numbers_and_tells_of_mistaken_dates(node, page):
    page.goto(f"{node.url}/?limit=1")
    for search, job_id in (("O\u2019Brien, P.", 1), ("job 3", 3), ("obrien", 1), ("1", 4)):
        page.get_by_role("searchbox").fill(search)
        expect_jobs(page, job_id)
    expect(page.get_by_role("link", name="Open job 1")).to_have_attribute("href", "/jobs/1")

    page.locator("[name=since]").fill("2024-03-02")
    for until, words in (("0024-03-01", "four digits of the year"), ("2024-03-01", "is before the start date")):
        page.locator("[name=until]").fill(until)
        expect(page.locator("#list")).to_contain_text(words)
        assert words in node.get(f"/api/jobs?since=2024-03-02&until={until}").json()["detail"]
    assert node.get("/api/audit?since=24-03-02").json()["detail"].startswith("since: give the date as YYYY-MM-DD")
    page.locator("[name=since]").fill("2024-03-01")
    expect_jobs(page, 1)


def test_a_row_shows_its_volumes_its_remedy_and_its_accession_number_whole(node, page):
    page.goto(node.url)
    *_, refused, waiting = node.jobs()
    volume = f"{waiting['result']['left']['effusion_ml']:.0f} mL"
    expect(row(page, 4)).to_contain_text(re.compile(f"{volume}.*Not delivered: .* to share", re.S))
    assert re.search(f"{volume}.* to share", wording.outcome(waiting))

    remedy = row(page, 3).locator(".remark p")
    expect(remedy).to_have_text(refused["reason"])
    assert remedy.evaluate("text => text.scrollHeight <= text.clientHeight")
    assert page.get_by_text(ACCESSION).evaluate("text => text.getClientRects().length") == 1


def test_half_a_series_has_no_answer_and_says_what_to_send(node, page):
    page.goto(node.url)
    expect(page.locator(".status .state.good")).to_have_count(1)
    expect(row(page, 2).locator(".state.warn")).to_have_text("No answer")
    row(page, 2).get_by_text("send a whole chest series").click()
    expect(page.locator("#advice")).to_contain_text("send a whole chest series")
    expect(page.locator("#heading .state.warn")).to_have_text("No answer")


def test_the_jobs_links_keep_the_search_and_filters_until_the_user_signs_out(node, page):
    node.sign_in(page)
    page.goto(f"{node.url}/?state=done,held")
    page.get_by_role("searchbox").fill("obrien")
    page.get_by_label("Effusion").select_option("small")
    for link in (page.locator("#back"), page.get_by_role("navigation").get_by_role("link", name="Jobs")):
        expect_jobs(page, 1)
        page.locator("#job-1").click()
        link.click()
        expect(page.get_by_role("radio", name="Done, held")).to_be_checked()
        expect(page.get_by_role("searchbox")).to_have_value("obrien")
        expect(page.get_by_label("Effusion")).to_have_value("small")
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in*")
    assert "obrien" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_an_export_leaves_neither_an_upload_nor_the_page(node, page):
    dialogs, held = [], []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.dismiss()))
    page.goto(node.url)
    page.route("**/api/uploads*", lambda route: held.append(route))
    choose(page, {"notes.txt": b"hello"})
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert (download.value.path().read_bytes(), dialogs) == (node.get("/api/jobs.csv").content, [])
    wait_for(lambda: page.title() and held).pop().continue_()
    expect(page.locator("#upload")).to_contain_text("No DICOM file was taken")

    page.context.set_offline(True)
    page.get_by_role("button", name="Export CSV").click()
    expect(page.locator("#export-failure")).to_have_text("Nothing was exported. The node can't be reached.")
    expect_jobs(page, 4, 3, 2, 1)


def test_a_notice_names_each_file_that_was_left_out_and_says_what_to_do(serve, page):
    node, image = serve(), encoded(chest()[0])
    volume = nibabel.Nifti1Image(np.zeros((2, 2, 2), np.int16), np.eye(4))
    left_out = {
        "bad.zip": (zipped({"a": image})[:-30], "The zip is damaged or incomplete; copy or export it again."),
        "<b>.pdf": (b"%PDF-1.7", "A PDF. The node needs only"),
        "ct.nii.gz": (gzip.compress(volume.to_bytes()), "measure it with pleura segment"),
        "ct.tar.gz": (gzip.compress(bytes(257) + b"ustar"), "Unpack it, and send its folder."),
        "letter.docx": (zipped({"[Content_Types].xml": b"<a/>", "word/document.xml": b"<a/>"}), "A document."),
        "cut.dcm": (image[:400], "cut short. Copy or export it again"),
    }
    study = zipped({"ct/1": image} | {f"viewer/{number}.dll": b"MZ" for number in range(12)})
    page.goto(node.url)
    choose(page, {name: content for name, (content, _) in left_out.items()} | {"cd.zip": study})
    expect(page.locator("#upload.warn strong")).to_have_text("The node has taken 1 DICOM file.")
    lines = page.locator("#upload li")
    expect(lines).to_have_count(len(left_out) + 1)
    for name, (_, advice) in left_out.items():
        expect(lines.filter(has_text=f"Left out {name}: ")).to_contain_text(advice)
    lines.filter(has_text="Left out 12 files").get_by_text("Their names").click()
    expect(page.get_by_text("viewer/11.dll in cd.zip")).to_be_visible()
    assert [bool(job["patient_name"]) for job in node.run()] == [True]


def test_an_upload_leads_to_its_own_jobs_and_says_when_it_was_a_duplicate(serve, page):
    node, (other, first, second, third) = serve(), (encoded(chest()[0]) for _ in range(4))
    node.send([other])
    page.goto(f"{node.url}/?state=refused&search=nobody&since=2001-01-01&until=2001-01-02")

    def upload(*files):
        choose(page, {f"{number}.dcm": file for number, file in enumerate(files)})
        expect(page.locator("#upload.good")).to_contain_text(f"taken {len(files)} DICOM file")
        node.send([])
        catch_up(page)

    upload(first, second)
    expect_jobs(page, 3, 2)
    expect(page.locator("#scope p")).to_have_text("The jobs of your upload.")
    upload(other)
    expect(page.locator("#scope")).to_contain_text("It was a duplicate")
    expect_jobs(page, 1)
    upload(first, second, third)
    expect(page.locator("#scope")).to_contain_text("had 2 of its 3 series already")

    page.get_by_role("searchbox").fill("#1")
    expect_jobs(page, 1)
    page.get_by_role("button", name="Show its jobs").click()
    expect_jobs(page, 4, 3, 2)
    page.get_by_role("button", name="Show all jobs").click()
    expect_jobs(page, 4, 3, 2, 1)
