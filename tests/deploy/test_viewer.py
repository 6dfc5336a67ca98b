"""A study's results as a radiologist meets them: in OHIF, set up by deploy/viewer, reading from Orthanc."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

from pleura.nets.labels import Label
from pleura.nets.phantom import chest_phantom
from pleura.node import Segmentation, segment
from pleura.node.findings.impression import impression
from pleura.node.synthetic import write_series
from tests.browser import open_page
from tests.deploy.screen import difference, labels_shown, picture_of, slice_shown, voxel_colours
from tests.programs import Orthanc, eventually, viewer

STUDY_UID = "2.25.1"
SLICES = 32
SERIES = "[data-cy^=study-browser-thumbnail]"


@dataclass(frozen=True)
class Study:
    result: Segmentation
    folder: Path
    viewer_url: str


@pytest.fixture(scope="module")
def study(tmp_path_factory, segmenter):
    """A phantom with fluid on its left, and its results, in an Orthanc with the viewer before it."""
    folder = tmp_path_factory.mktemp("study")
    with Orthanc(folder / "orthanc") as orthanc, viewer(orthanc, folder) as url:
        volume, _ = chest_phantom(shape=(SLICES, 128, 128), spacing_mm=(8, 3, 3), left_fluid_mm=40, right_fluid_mm=0)
        write_series(volume, folder / "ct", StudyInstanceUID=STUDY_UID)
        result = segment(folder / "ct", segmenter=segmenter)
        result.save(folder, outlines=True)
        orthanc.store(list(folder.rglob("*.dcm")))
        yield Study(result, folder, url)


@pytest.fixture(scope="module")
def ohif(browser, study):
    """One page for all the tests, since OHIF is slow to start."""
    with open_page(browser) as page:
        page.goto(f"{study.viewer_url}/viewer?StudyInstanceUIDs={STUDY_UID}")
        page.get_by_role("button", name="Confirm and hide").click()
        expect(page.locator(SERIES)).to_have_count(5)
        # Until it has hung the CT, it would hang it over whatever was opened.
        expect(page.locator("[data-cy=viewport-overlay-bottom-right]")).to_contain_text(f"/{SLICES}")
        yield page


def open_series(page, description):
    page.locator(SERIES, has_text=description).dblclick()
    return page.locator("[data-cy=viewport-pane]")


def fluid_drawn(viewport, result, index):
    """Scrolls to a slice, checks the colour of its every voxel, and returns where the screen shows left fluid."""
    # OHIF counts from the head. It scrolls by itself once a SEG has loaded, so each attempt scrolls anew.
    viewport.get_by_label("Image navigation scrollbar").fill(str(SLICES - 1 - index))
    colours = voxel_colours(picture_of(viewport), result.volume.hu[index])
    assert slice_shown(colours, result.volume) == index
    shown = labels_shown(colours)
    assert np.count_nonzero(shown != result.labels[index]) <= 0.01 * np.count_nonzero(result.labels[index])
    return shown == Label.LEFT_EFFUSION


def test_the_effusion_is_drawn_on_its_own_side_of_its_own_slices(ohif, study):
    areas = (study.result.labels == Label.LEFT_EFFUSION).sum((1, 2))
    largest, highest = int(areas.argmax()), int(np.flatnonzero(areas)[-1])
    viewport = open_series(ohif, "pleura SEG")

    rows, columns = eventually(fluid_drawn, viewport, study.result, largest).nonzero()
    expect(viewport.locator(".left-mid")).to_have_text("R")
    expect(viewport.locator(".top-mid")).to_have_text("A")
    assert len(rows) > 200
    assert columns.min() > 64, "the fluid is away from the R"
    assert rows.min() > 64, "the fluid is at the back"

    assert eventually(fluid_drawn, viewport, study.result, highest).any()
    assert not eventually(fluid_drawn, viewport, study.result, highest + 1).any()


def test_the_summary_image_shows_whole_and_in_colour(ohif, study):
    summary = Image.fromarray(pydicom.dcmread(study.folder / "summary.dcm").pixel_array)
    viewport = open_series(ohif, "pleura summary")

    def shown():
        assert difference(picture_of(viewport), summary) < 40

    eventually(shown)
    expect(viewport.get_by_text("FPS")).to_have_count(0)


def test_the_report_names_each_value(ohif, study):
    left = study.result.findings.left
    viewport = open_series(ohif, "pleura report")
    expect(viewport).to_contain_text(f"Volume: {left.effusion_ml:g} cm3")
    expect(viewport).to_contain_text(f"Comment: Left pleural effusion: {left.effusion_ml:.0f} mL")
    expect(viewport).to_contain_text(f"Impression: {impression(study.result.findings)}")


def test_the_outlines_scroll_beside_the_source(ohif, study):
    open_series(ohif, "Chest")
    ohif.evaluate("commandsManager.run('setViewportGridLayout', {numRows: 1, numCols: 2})")
    panes = ohif.locator("[data-cy=viewport-pane]")
    expect(panes).to_have_count(2)
    panes.last.click()
    open_series(ohif, "pleura outlines")
    images = [pydicom.dcmread(path) for path in sorted(study.folder.glob("outlines/*.dcm"))]
    expect(panes.last.locator("[data-cy=viewport-overlay-bottom-right]")).to_contain_text(f"/{len(images)}")
    ohif.evaluate("commandsManager.run('toggleSynchronizer', {type: 'imageSlice'})")

    def follows(image):
        index = study.result.volume.grid.origins_mm[:, 2].tolist().index(image.ImagePositionPatient[2])
        panes.first.get_by_label("Image navigation scrollbar").fill(str(SLICES - 1 - index))
        assert f"I:{image.InstanceNumber} " in panes.last.inner_text().replace("\n", "").replace("(", " (")
        assert difference(picture_of(panes.last), Image.fromarray(image.pixel_array)) < 40

    for image in (images[5], images[-5]):
        eventually(follows, image, timeout_s=60)
    ohif.evaluate("commandsManager.run('setViewportGridLayout', {numRows: 1, numCols: 1})")


def test_without_the_plugin_the_viewers_server_only_reads_and_only_under_its_own_name(study):
    studies = f"{study.viewer_url}/dicom-web/studies"
    with requests.Session() as http:
        http.trust_env = False
        assert STUDY_UID in http.get(studies).text
        assert (http.post(studies).status_code, http.delete(studies).status_code) == (404, 403)
        assert http.get(studies, headers={"Host": "elsewhere.invalid"}).status_code == 421
        assert "OHIF Viewer" in http.get(f"{study.viewer_url}/patients").text, "Orthanc's own API is not passed on"
