"""Reading and reviewing a result, in Chromium and through the API. Each test that changes a job makes its own."""

import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pleura.nets.labels import Label
from pleura.nets.phantom import chest_phantom
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.jobs.retention import delete_expired
from pleura.node.synthetic import ct_images
from tests.browser import catch_up
from tests.node.findings.shapes import sick_phantom
from tests.node.harness import PhantomLabels, make_settings
from tests.node.web.served import served

ROLES = {"anna": "reader", "ben": "reader", "cleo": "viewer", "otto": "operator"}
USERS = {name: {"password": f"the password of {name}", "role": role} for name, role in ROLES.items()}
ANNA, BEN = ((name, USERS[name]["password"]) for name in ("anna", "ben"))
LEFT, RIGHT = "Left pleural effusion", "Right pleural effusion"

VOLUME, LABELS = chest_phantom(shape=(30, 48, 64), spacing_mm=(9.6, 5.5, 5.5), right_fluid_mm=25)
STRAY = np.s_[17:20, 15:19, 46:50]
LABELS[STRAY] = Label.LEFT_EFFUSION
STRAY_ML = LABELS[STRAY].size * VOLUME.grid.voxel_ml[0]
STRAY_BUTTON = f"{LEFT}: {STRAY_ML:.0f} mL"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    """Job 1 stays as it is."""
    with served(tmp_path_factory.mktemp("node"), http={"users": USERS}) as node:
        node.segmenter = PhantomLabels([(VOLUME, LABELS)])
        new_result(node)
        yield node


def new_result(node):
    """Each has fluid on both sides, and a stray part of the left effusion at the front of the lung."""
    return node.run(ct_images(VOLUME, PatientID=f"P{len(node.jobs())}"))[-1]["id"]


def open_job(node, page, job_id, user="anna"):
    node.sign_in(page, user)
    page.goto(f"{node.url}/jobs/{job_id}")
    expect(page.locator("[data-note=slice]")).to_contain_text("Axial")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def stray_outline(page):
    """The left, top, right and bottom of the left effusion's outline that is highest on the canvas, in its pixels."""
    expect(page.locator(".stage p")).to_be_empty()
    picture = np.asarray(Image.open(BytesIO(page.locator("canvas").screenshot())).convert("RGB"), int)
    drawn = (abs(picture - SEGMENTS[Label.LEFT_EFFUSION].rgb) < 20).all(axis=2)
    rows = np.flatnonzero(drawn.any(axis=1))
    rows = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)[0]
    columns = np.flatnonzero(drawn[rows].any(axis=0))
    return np.array([columns[0], rows[0], columns[-1], rows[-1]], float)


def test_each_plane_shows_a_part_in_its_true_place_and_proportions_and_zoom_closes_in_on_it(node, page):
    open_job(node, page, 1, "cleo")
    planes = node.get("/api/jobs/1/slices", auth=ANNA).json()["planes"]
    box, note = page.locator("canvas").bounding_box(), page.locator("[data-note=slice]")
    middle_mm = VOLUME.grid.positions_mm(*np.mgrid[STRAY]).mean(axis=(0, 1, 2))  # The scan is centred on the origin.
    press(page, "p", "p", "p")
    expect(page.get_by_role("button", name=STRAY_BUTTON)).to_have_attribute("aria-current", "true")
    for name, edges, centre_mm, size_mm in [
        ("coronal", "RLHF", middle_mm[[0, 2]] * [1, -1], [22, 28.8]),
        ("axial", "RLAP", middle_mm[:2], [22, 22]),
    ]:
        press(page, name[0])
        expect(note).to_contain_text(name.capitalize())
        expect(page.locator(".stage b")).to_have_text(list(edges))
        scan_mm = np.multiply([planes[name]["columns"], planes[name]["rows"]], 5.5)
        size_px = np.array([box["width"], box["height"]])
        low_mm, high_mm = (stray_outline(page).reshape(2, 2) - size_px / 2) / min(size_px / scan_mm)
        assert [*(low_mm + high_mm) / 2, *high_mm - low_mm] == pytest.approx([*centre_mm, *size_mm], abs=5.5)

    before = stray_outline(page)
    press(page, "+", "+")
    expect(page.locator("[data-note=zoom]")).to_have_text("225%")
    after = stray_outline(page)
    assert after[2:] - after[:2] == pytest.approx(2.25 * (before[2:] - before[:2]), abs=6)
    x, y = (after[:2] + after[2:]) / 2 + [box["x"], box["y"]]
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x + 30, y - 20)
    page.mouse.up()
    assert stray_outline(page) == pytest.approx(after + np.tile([30, -20], 2), abs=1)
    page.mouse.click(x + 30, y - 20)
    expect(page.locator("[data-note=pixel]")).to_have_text(re.compile(f"^{LEFT}"))
    expect(page.locator("#review button")).to_have_count(0)
    expect(page.locator("#draft")).to_be_hidden()

    page.mouse.move(0, 0)
    page.get_by_role("button", name=STRAY_BUTTON).click()
    press(page, "0", "s")
    expect(page.locator(".stage b")).to_have_text(list("APHF"))
    scale = min(box["width"] / planes["sagittal"]["columns"], box["height"] / planes["sagittal"]["rows"]) / 5.5
    page.mouse.move(
        box["x"] + box["width"] / 2 + scale * middle_mm[1], box["y"] + box["height"] / 2 - scale * middle_mm[2]
    )
    expect(page.locator("[data-note=pixel]")).to_contain_text(LEFT)


def test_the_viewer_shows_that_a_slice_is_late_or_failed_and_asks_again(node, page):
    held, status, note = [], page.locator(".stage p"), page.locator("[data-note=slice]")
    page.route("**/slices/29?*", lambda route: held.append(route))
    open_job(node, page, 1)
    page.get_by_role("radio", name="Lung").click()
    page.get_by_role("slider").evaluate("slider => slider.value = 27")
    press(page, "ArrowDown")
    expect(note).to_contain_text("Axial 29 of")
    expect(page.get_by_role("radio", name="Lung")).to_be_checked()
    expect(status).to_be_empty()

    press(page, "ArrowDown")
    expect(status).to_have_text("Loading slice 30…")
    page.route("**/slices/29?*", lambda route: route.fulfill(status=500, json={"detail": "A fault."}))
    for route in held:
        route.fulfill(status=500, json={"detail": "A fault."})
    expect(status).to_have_text("A fault. Trying slice 30 again…")
    page.unroute_all()
    expect(note).to_contain_text("Axial 30 of")
    expect(status).to_be_empty()


def test_a_draft_follows_clicks_and_keys_outlasts_a_refresh_and_becomes_one_replacement(node, page):
    job_id = new_result(node)
    open_job(node, page, job_id)
    left, right = (page.locator(f".findings [data-segment='{name}'] ins") for name in (LEFT, RIGHT))
    left_ml = VOLUME.grid.volume_ml(LABELS == Label.LEFT_EFFUSION) - STRAY_ML
    page.get_by_role("button", name=STRAY_BUTTON).click()
    expect(page.locator("[data-note=slice]")).to_contain_text("Axial 13 of")
    x, y = stray_outline(page).reshape(2, 2).mean(axis=0)
    page.locator("canvas").click(position={"x": x, "y": y})
    expect(left).to_have_text(f"{left_ml:.0f} mL")
    expect(page.locator("#copy-impression")).to_be_hidden()
    press(page, "Control+z")
    expect(left).to_be_empty()
    press(page, "Delete", "p", "Delete")  # The right effusion has one part, so that asks for a reason.
    page.keyboard.type("<b>Scars</b>, 1 cm")
    press(page, "Enter")
    expect(right).to_have_text("none")

    edits = [f"{RIGHT} rejected: <b>Scars</b>, 1 cm", f"{LEFT}: {STRAY_ML:.0f} mL removed"]
    page.reload()
    expect(page.locator("#draft li")).to_have_text(edits)
    node.post(f"/api/jobs/{job_id}/accept", auth=BEN)
    catch_up(page)
    expect(page.locator("#review")).to_contain_text("Accepted by ben")
    expect(page.locator("#draft li")).to_have_text(edits)
    expect(left).to_have_text(f"{left_ml:.0f} mL")
    assert node.jobs()[-1]["id"] == job_id

    press(page, "Control+Enter")
    page.wait_for_url(f"**/jobs/{job_id + 1}")
    old, new = node.run()[-2:]
    assert (old["replaced_by"], new["review"], new["accepted_by"]) == (job_id + 1, "accepted", "anna")
    assert (new["result"]["left"]["effusion_ml"], new["result"]["right"]["effusion_ml"] or 0) == (round(left_ml, 1), 0)
    catch_up(page)
    expect(page.locator(f".findings [data-segment='{LEFT}']").first).to_have_text(f"{left_ml:.0f} mL")
    expect(page.locator("#review")).to_contain_text("Corrected by anna")
    expect(page.locator("#findings")).to_contain_text("<b>Scars</b>")
    expect(page.locator("#draft")).to_be_hidden()


def test_a_reader_is_told_who_came_first_and_takes_the_draft_to_the_new_result(node, page):
    job_id = new_result(node)
    page.clock.install()
    open_job(node, page, job_id)
    page.get_by_role("button", name=STRAY_BUTTON).click()
    press(page, "Delete")

    def ben_is_quicker(route):
        node.post(f"/api/jobs/{job_id}/correct", json={"reject": {RIGHT: "Mass"}}, auth=BEN)
        route.continue_()

    page.route("**/correct", ben_is_quicker, times=1)
    press(page, "Control+s")
    expect(page.locator("#declined")).to_contain_text(f"Job {job_id + 1}")
    expect(page.locator("#review")).to_contain_text("ben has corrected this result")
    page.clock.fast_forward(13_000)
    assert page.locator("#declined").is_hidden()

    node.run()
    page.locator("#newer").click()
    page.wait_for_url(f"**/jobs/{job_id + 1}")
    expect(page.locator("#draft li")).to_have_text(f"{LEFT}: {STRAY_ML:.0f} mL removed")
    press(page, "Control+s")
    page.wait_for_url(f"**/jobs/{job_id + 2}")
    first, *_, last = node.run()[job_id - 1 :]
    assert (last["review"], last["result"]["right"]["effusion_ml"] or 0) == ("corrected", 0)
    left_ml = first["result"]["left"]["effusion_ml"] - STRAY_ML
    assert last["result"]["left"]["effusion_ml"] == pytest.approx(left_ml, abs=0.11)

    open_job(node, page, job_id, "otto")  # The first job has no correction of its own.
    page.get_by_role("button", name="Run again").click()
    page.get_by_role("button", name="Discard the correction").click()
    page.wait_for_url(f"**/jobs/{job_id + 3}")
    assert node.run()[-1]["result"]["right"]["effusion_ml"] == first["result"]["right"]["effusion_ml"]


def test_the_api_previews_the_published_volumes_and_declines_what_does_not_fit(node):
    job_id = new_result(node)
    parts = node.get(f"/api/jobs/{job_id}/slices", auth=ANNA).json()["parts"]
    # This leaves the stray part alone, which is less than the networks would report.
    edits = {"remove": [next(part["number"] for part in parts if part["label"] == Label.LEFT_EFFUSION)]}

    def post(route, content=None, auth=ANNA):
        return node.post(f"/api/jobs/{job_id}/{route}", json=content, auth=auth)

    for wrong, status, words in [
        ({}, 409, "Name a part"),
        ({"remove": [-1]}, 409, "no part -1"),
        ({"remove": [1]}, 409, "main part of a lung"),
        ({"reject": {"Left pneumothorax": "Bulla"}}, 409, "no left pneumothorax"),
        ({"reject": {"Left lung": "Why not"}}, 422, "the findings are"),
        ({"reject": {LEFT: " "}}, 422, "at least 1 character"),
    ]:
        answer = post("correct", wrong)
        assert (answer.status_code, words in answer.json()["detail"]) == (status, True), answer.text
    volumes = post("preview", edits).json()
    assert post("accept", auth=BEN).json()["accepted_by"] == "ben"
    assert post("correct", edits).json() == {"detail": "ben has accepted this result in the meantime."}
    assert post("correct", edits | {"overrule": True}).json()["id"] == job_id + 1
    assert post("accept").status_code == 409
    new = node.run()[-1]
    assert {name: each["volume_ml"] for name, each in volumes.items()} == {LEFT: new["result"]["left"]["effusion_ml"]}
    for review, job_in_list in (("corrected", True), ("accepted", False), ("unreviewed", False)):
        listed = node.get(f"/api/jobs?review={review}", auth=ANNA).json()["jobs"]
        assert {job["review"] for job in listed} <= {review}
        assert {job["id"] for job in listed} & {job_id, new["id"]} == ({new["id"]} if job_in_list else set())
    assert node.post(f"/api/jobs/{new['id']}/accept", auth=BEN).json()["id"] == node.run()[-1]["id"] == new["id"] + 1


def test_rejecting_a_doubt_settles_its_side_and_leaves_the_other_as_it_was(node, monkeypatch):
    volume, labels = sick_phantom()
    monkeypatch.setattr(node, "segmenter", PhantomLabels([(volume, labels)]))
    node.segmenter.versions["anatomy"] = "anatomy-1"
    job = node.run(ct_images(volume, PatientID="Doubt"))[-1]
    assert node.post(f"/api/jobs/{job['id']}/correct", json={"reject": {RIGHT: "Apical cap"}}, auth=ANNA).ok
    before, after = job["result"], node.run()[-1]["result"]
    assert [each["right"]["effusion_status"] for each in (before, after)] == ["not_assessed", "none_detected"]
    assert after["left"] == before["left"]


def test_without_images_results_are_still_accepted_or_rejected_and_next_leads_through_them(serve, page):
    node = serve()
    node.segmenter = PhantomLabels([(VOLUME, LABELS)])
    for _ in range(2):
        new_result(node)
    delete_expired(node.database, node.spool, make_settings(node.settings.data_dir, spool={"keep_images_hours": 0}))
    assert node.post("/api/jobs/1/correct", json={"reject": {LEFT: "Mass"}}).status_code == 410

    page.goto(f"{node.url}/jobs/1")
    press(page, "Control+Enter")
    expect(page.locator("#review .state")).to_have_text("Accepted")
    press(page, "n")
    page.wait_for_url("**/jobs/2")
    press(page, "r", "ArrowDown", "Tab")
    expect(page.get_by_role("dialog")).to_contain_text("withdraws the whole result")
    page.keyboard.type("Ascites")
    press(page, "Enter")
    expect(page.locator("#heading")).to_contain_text("Withdrawn")
    assert node.jobs()[1]["withdrawal_reason"] == f"{LEFT} rejected: Ascites"

    press(page, "n")
    expect(page.get_by_text("No result is waiting for review")).to_be_visible()
    page.get_by_role("combobox", name="Review").select_option("accepted")
    expect(page.locator(".jobs tbody .status")).to_have_text(re.compile("Accepted"))
