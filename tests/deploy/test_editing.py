"""A reader edits pleura's outlines in OHIF and saves them, and Orthanc's plugin takes it from there."""

from dataclasses import dataclass

import numpy as np
import pytest
import requests
from playwright.sync_api import expect
from pydicom.uid import generate_uid

from pleura.nets.labels import Label
from tests.browser import open_page
from tests.deploy.screen import labels_shown, picture_of
from tests.node.harness import SLICES, SteppedNode, chest, encoded, listening, same_study, small_phantom
from tests.node.segs import drawn_seg
from tests.orthanc.routing import logged, routing
from tests.programs import Orthanc, eventually, free_port, viewer, wait_for

FLUID = small_phantom()[1] == Label.LEFT_EFFUSION
USER, PASSWORD = "jane", "a-password"


@dataclass(frozen=True)
class Site:
    node: SteppedNode
    orthanc: Orthanc
    images: list
    viewer_url: str


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """An Orthanc with a password, which has routed a chest to the node and has its result."""
    folder, port, images = tmp_path_factory.mktemp("site"), free_port(), chest(**same_study())
    orthanc = routing(folder / "orthanc", port, ["libOrthancDicomWeb.so"])
    orthanc.configuration |= {"AuthenticationEnabled": True, "RegisteredUsers": {USER: PASSWORD}}
    orthanc.url = orthanc.url.replace("//", f"//{USER}:{PASSWORD}@")
    node = SteppedNode(
        folder / "node", dicom={"port": port}, destinations={"pacs": {"kind": "orthanc", "url": orthanc.url}}
    )
    with listening(node.settings, node.spool), orthanc, viewer(orthanc, folder) as url:
        logged(orthanc, "pleura: forwarding CT")
        for image in images:
            orthanc.request("POST", "/instances", data=encoded(image))
        wait_for(lambda: len(node.spool.arrivals()) == SLICES)
        assert node.run()[0]["state"] == "done"
        yield Site(node, orthanc, images, url)


def test_the_viewer_can_save_nothing_but_one_seg_of_a_stored_study(site):
    def save(*objects, path="/dicom-web/studies", auth=(USER, PASSWORD)):
        body = b"".join(b"--b\r\nContent-Type: application/dicom\r\n\r\n%s\r\n" % encoded(each) for each in objects)
        headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary=b'}
        with requests.Session() as http:
            http.trust_env = False
            return http.post(site.viewer_url + path, body + b"--b--", headers=headers, auth=auth).status_code

    def seg(images=site.images, **options):
        return drawn_seg(images, {"Left pleural effusion": FLUID}, **options)

    stored = len(site.orthanc.find("Instance"))
    study = {"StudyInstanceUID": site.images[0].StudyInstanceUID}
    assert save(chest(**study)[0]) == save(b"no DICOM") == save(seg(), chest(**study)[0]) == 403
    assert save(seg(chest(StudyInstanceUID=generate_uid(), FrameOfReferenceUID=generate_uid()))) == 403
    assert save(seg(series_instance_uid=site.images[0].SeriesInstanceUID)) == 403
    assert save(seg(), path=f"/dicom-web/studies/{study['StudyInstanceUID']}") == 403
    assert save(seg(), auth=None) == 401
    assert len(site.orthanc.find("Instance")) == stored


def place_of_fluid(viewport):
    """Scroll to the slice with most fluid, and return the middle of the fluid on the screen."""
    viewport.get_by_label("Image navigation scrollbar").fill(str(SLICES - 1 - FLUID.sum((1, 2)).argmax()))
    pixels = np.argwhere(labels_shown(np.asarray(picture_of(viewport), float)) == Label.LEFT_EFFUSION)
    assert len(pixels) > 500
    row, column = np.median(pixels, axis=0)
    box = viewport.locator("canvas.cornerstone-canvas").bounding_box()
    return box["x"] + column, box["y"] + row


def test_fluid_that_is_erased_in_ohif_leaves_the_report_in_orthanc(site, browser):
    with open_page(browser, http_credentials={"username": USER, "password": PASSWORD}) as page:
        page.goto(f"{site.viewer_url}/segmentation?StudyInstanceUIDs={site.images[0].StudyInstanceUID}")
        page.get_by_role("button", name="Confirm and hide").click()
        viewport = page.locator("[data-cy=viewport-pane]").first
        expect(viewport.locator("[data-cy=viewport-overlay-bottom-right]")).to_contain_text(f"/{SLICES}")
        page.locator("[data-cy^=study-browser-thumbnail]", has_text="pleura SEG").dblclick()
        page.locator("[data-cy=data-row]", has_text="Left pleural effusion").click()
        page.locator("[data-cy=Eraser] button").click()
        x, y = eventually(place_of_fluid, viewport)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 5, y)
        page.mouse.up()
        page.locator("div.h-10:has([role=combobox]) > button[aria-haspopup=menu]").click()
        page.get_by_role("menuitem", name="Download & Export").click()
        page.get_by_role("menuitem", name="DICOM SEG").last.click()
        with page.expect_response(lambda response: response.request.method == "POST") as saving:
            page.get_by_role("button", name="Save").click()
        assert saving.value.status == 200

    assert len(wait_for(site.node.spool.arrivals)) == 1, "pleura's own SEG is not sent back"
    site.node.run()
    old, saved, new = site.node.run()
    (seg,) = [each for each in site.orthanc.datasets(Modality="SEG") if each.Manufacturer != "pleura"]
    (number,) = [each.SegmentNumber for each in seg.SegmentSequence if each.SegmentLabel == "Left pleural effusion"]
    segments = [
        each.SegmentIdentificationSequence[0].ReferencedSegmentNumber for each in seg.PerFrameFunctionalGroupsSequence
    ]
    drawn_ml = seg.pixel_array[np.equal(segments, number)].sum() * small_phantom()[0].grid.voxel_ml[0]

    assert (saved["state"], new["state"]) == ("passed_over", "done")
    assert new["result"]["left"]["effusion_ml"] == round(drawn_ml, 1) < old["result"]["left"]["effusion_ml"]
    assert (USER, "Left pleural effusion") in [
        (each["author"], each["segment"]) for each in new["result"]["corrections"]
    ]
    assert new["result"]["right"] == old["result"]["right"]
    (report,) = site.orthanc.datasets(SOPInstanceUID=new["result"]["objects"]["sr"]["sop_instance_uid"])
    assert round(drawn_ml, 1) in [each.value for each in report.iterall() if each.keyword == "NumericValue"]
    assert (report.AuthorObserverSequence[0].PersonName, report.VerificationFlag) == (f"{USER}^", "UNVERIFIED")
