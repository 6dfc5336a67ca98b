"""The pages in Chromium."""

import re
from io import BytesIO
from itertools import chain

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pleura.nets.labels import Label
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.jobs.indexing import index_arrivals
from pleura.node.synthetic import save_images
from tests.browser import catch_up
from tests.node.harness import chest, encoded, same_study, small_phantom
from tests.node.web.served import served
from tests.programs import wait_for

MARKUP = "<img src=x onerror=alert(1)>\"'`{{7*7}}"
JANE = {"PatientName": "Müller^Jane", "PatientID": "P-4711"}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Jobs 1 and 2 are Jane's results, job 3 was passed over for 2, and job 4 is refused. No test changes them."""
    http = {"viewer_url": "http://localhost:1/viewer?study={study_uid}&accession={accession}"}
    with served(tmp_path_factory.mktemp("node"), http=http) as node:
        node.run(chest(130.0, StudyDate="20240101", **JANE))
        study = same_study() | JANE | {"AccessionNumber": "A 1&2", "StudyDate": "20240301"}
        node.run(chain(chest(**study), chest(ConvolutionKernel="LUNG", SeriesNumber=2, **study)))
        hostile = dict.fromkeys(("PatientName", "PatientID", "SeriesDescription", "StudyDescription"), MARKUP)
        node.run(chest(Modality="MR", **hostile)[:1])
        yield node


def test_a_study_is_traced_by_keyboard_and_its_name_is_in_no_url(node, page):
    urls, rows = [], page.locator(".jobs tbody tr")
    page.on("request", lambda request: urls.append(request.url))
    page.goto(node.url)
    page.keyboard.press("/")
    page.keyboard.type("muller")
    expect(rows).to_have_count(3)
    with page.expect_download() as download:
        page.get_by_role("button", name="Export CSV").click()
    assert download.value.path().read_text().count("\n") == 4
    for key in ("/", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    page.wait_for_url("**/jobs/3")
    expect(page.locator("#notices")).to_contain_text("sharper, noisier kernel")
    page.get_by_role("link", name="See the study's result").click()
    page.wait_for_url("**/jobs/2")
    expect(page.get_by_role("link", name="Open in viewer")).to_have_attribute(
        "href", re.compile(r"=[\d.]+&accession=A%201%262$")
    )
    expect(page.locator(".chart [data-side=left] svg")).to_have_count(2)

    page.go_back()
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("muller")
    page.get_by_role("radio", name="Refused").check()
    page.get_by_role("button", name="Clear the filters").click()
    expect(rows).to_have_count(3)
    page.get_by_role("searchbox").fill("nobody")
    expect(page.get_by_text("the study has not arrived")).to_be_visible()
    assert not re.search("ller|4711|nobody", " ".join([*urls, page.url]).replace(node.url, ""))


def test_the_list_is_paged(node, page):
    page.goto(f"{node.url}/?limit=1")
    for button, job_id in (("Older", 3), ("Older", 2), ("Newer", 3), ("Newer", 4)):
        page.get_by_role("button", name=button).click()
        expect(page.locator(f"#job-{job_id}")).to_be_focused()
    expect(page.get_by_role("button", name="Newer")).to_be_disabled()


def test_a_filter_that_a_link_chose_is_still_shown_after_a_reload(node, page):
    page.goto(f"{node.url}/?state=queued")
    page.get_by_role("searchbox").fill("muller")
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("muller")
    expect(page.get_by_role("radio", name="Queued")).to_be_checked()


def test_the_viewer_draws_the_fluid_on_the_patients_left_and_follows_wheel_and_keys(node, page):
    def picture():
        return np.asarray(Image.open(BytesIO(canvas.screenshot())).convert("RGB"), int)

    page.goto(f"{node.url}/jobs/2")
    canvas, note = page.locator("canvas"), page.locator("[data-note=slice]")
    volume, labels = small_phantom()
    wettest = int(np.argmax((labels[::-1] == Label.LEFT_EFFUSION).sum(axis=(1, 2))))
    expect(note).to_contain_text(f"Axial {wettest + 1} of 30")
    box, outline = canvas.bounding_box(), (abs(picture() - SEGMENTS[Label.LEFT_EFFUSION].rgb) < 30).all(axis=2)
    scale = min(box["width"] / 64, box["height"] / 48)
    corner = np.array([box["height"] - 48 * scale, box["width"] - 64 * scale]) / 2
    drawn, fluid = (np.argwhere(outline) - corner) / scale, np.argwhere(labels[::-1][wettest] == Label.LEFT_EFFUSION)
    assert [*drawn.min(axis=0), *drawn.max(axis=0)] == pytest.approx(
        [*fluid.min(axis=0), *fluid.max(axis=0) + 1], abs=0.4
    )
    assert drawn[:, 1].min() > 32
    assert page.locator(".stage b", has_text="L").bounding_box()["x"] > box["x"] + box["width"] / 2

    row, column = fluid[len(fluid) // 2]
    y, x = corner + (np.array([row, column]) + 0.5) * scale
    canvas.hover(position={"x": x, "y": y})
    expect(page.locator("[data-note=pixel]")).to_contain_text(
        f"Left pleural effusion {volume.hu[::-1][wettest, row, column]} HU"
    )
    page.mouse.wheel(0, 120)
    expect(note).to_contain_text(f"Axial {wettest + 2} of")
    for key in ("PageUp", "o", "2"):
        page.keyboard.press(key)
    expect(note).to_contain_text(f"Axial {wettest - 8} of")
    expect(page.locator("[data-note=window]")).to_have_text("W 1500 C -600")
    plain = picture()
    assert np.ptp(plain[60:-60, 100:-100], axis=2).max() == 0
    y, x = (corner + np.array([20.5, 20.5]) * scale).astype(int)
    assert plain[y, x, 0] == pytest.approx((volume.hu[::-1][wettest - 9, 20, 20] + 1350) / 1500 * 255, abs=12)

    page.get_by_role("radio", name="Soft tissue").check()
    canvas.hover()
    page.keyboard.press("ArrowDown")
    expect(note).to_contain_text(f"Axial {wettest - 7} of")
    expect(page.get_by_role("radio", name="Soft tissue")).to_be_checked()


def test_when_a_number_becomes_another_patients_job_the_slices_change_with_the_name(node, page):
    """As when a node is started on another database while its page is open."""
    page.goto(f"{node.url}/jobs/2")
    expect(page.locator("[data-note=slice]")).to_contain_text("Axial")
    other = node.get("/jobs/1").text.replace("/api/jobs/1/", "/api/jobs/2/")
    with page.expect_request("**/api/jobs/2/slices"):
        page.route("**/jobs/2", lambda route: route.fulfill(content_type="text/html", body=other))
        catch_up(page)
    page.unroute_all(behavior="ignoreErrors")


def test_headers_stay_text_and_no_page_is_wider_than_a_phone(node, page):
    page.set_viewport_size({"width": 360, "height": 700})
    for path, times in {"/": 3, "/jobs/4": 4, "/jobs/2": 0, "/health": 0, "/docs": 0}.items():
        assert page.goto(node.url + path).ok
        assert (page.locator("main").inner_text().count(MARKUP), page.locator("img[src=x]").count()) == (times, 0)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def test_a_dropped_folder_becomes_a_live_job_that_can_be_retried_and_run_again(serve, page, tmp_path):
    node = serve(destinations={"share": {"kind": "folder", "path": tmp_path / "share"}})
    save_images(chest(), tmp_path / "study" / "ct")
    (tmp_path / "study" / "notes.txt").write_text("hello")
    page.goto(node.url)
    expect(page.get_by_text("No study has arrived yet")).to_be_visible()
    devtools, files = page.context.new_cdp_session(page), {"items": [], "files": [str(tmp_path / "study")]}
    for step in ("dragEnter", "dragOver", "drop"):
        event = {"type": step, "x": 600, "y": 400, "data": files | {"dragOperationsMask": 1}}
        devtools.send("Input.dispatchDragEvent", event)
    expect(page.locator("#upload")).to_contain_text(re.compile("30 DICOM files.*study/notes.txt: Not DICOM", re.S))
    index_arrivals(node.spool, node.database)
    page.get_by_role("row", name="Receiving").get_by_role("link").click()
    page.wait_for_url("**/jobs/1")

    node.run()
    catch_up(page)
    expect(page.locator("[data-note=slice]")).to_contain_text("Axial")
    expect(page.locator("#deliveries")).to_contain_text("SEG pending")
    (tmp_path / "share").mkdir()
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#timeline")).to_contain_text("Retried")
    node.deliver()
    catch_up(page)
    expect(page.locator("#heading")).to_contain_text("Done")
    page.get_by_role("button", name="Run again").click()
    page.get_by_role("button", name="Send a new result").click()
    page.wait_for_url("**/jobs/2")
    assert node.states() == ["done", "queued"]
    expect(page.locator("#notices")).to_contain_text("waiting for a worker")


def test_a_later_upload_hides_no_earlier_failure_and_selected_text_does_not_stop_the_list(serve, page):
    node, held = serve(), []
    page.goto(node.url)
    page.route("**/api/uploads*", lambda route: held.append(route))
    for content in (b"PK", encoded(chest()[0])):
        page.locator("#upload-files").set_input_files({"name": "a", "mimeType": "", "buffer": content})
    for _ in range(2):
        wait_for(lambda: page.title() and held).pop().continue_()  # Playwright calls back only while it is called.
    expect(page.locator("#upload.warn")).to_contain_text(re.compile("taken 1 DICOM file.*zip is damaged", re.S))

    page.get_by_text("The upload has no job yet").select_text()
    page.evaluate("() => { const now = Date.now; Date.now = () => now() + 60000; }")
    index_arrivals(node.spool, node.database)
    expect(page.locator("#job-1")).to_be_visible()


def test_another_site_can_link_to_a_job_but_not_press_its_buttons(node, page):
    node.sign_in(page)
    elsewhere = node.url.replace("127.0.0.1", "localhost")
    form = f'<form method="post" action="{node.url}/api/jobs/2/run-again"><button>Go</button></form>'
    page.route(
        f"{elsewhere}/",
        lambda route: route.fulfill(content_type="text/html", body=f'{form}<a href="{node.url}/jobs/2">Go</a>'),
    )
    for role, heading in (("button", "Not allowed"), ("link", "Müller Jane")):
        page.goto(elsewhere)
        page.get_by_role(role).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(heading)
    assert len(node.jobs()) == 4


def test_a_page_says_when_the_node_is_out_of_reach_and_recovers(node, page):
    page.goto(f"{node.url}/health")
    page.context.set_offline(True)
    catch_up(page)
    expect(page.locator("#connection")).to_contain_text("can't be reached")
    expect(page.locator("#readiness")).to_be_hidden()
    page.context.set_offline(False)
    expect(page.locator("#readiness")).to_be_visible()
