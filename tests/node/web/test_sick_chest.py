"""A result with gas, a range and a doubtful side, in each thing that the node serves."""

import csv
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from pleura.nets.labels import Label
from pleura.node.export import wording
from pleura.node.findings.columns import FIRST, RESULT_COLUMNS
from pleura.node.results.summary import YELLOW
from pleura.node.synthetic import ct_images
from tests.node.findings.shapes import sick_phantom
from tests.node.harness import PhantomLabels
from tests.node.web.served import served

VOLUME, LABELS = sick_phantom()


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with served(tmp_path_factory.mktemp("node")) as node:
        node.segmenter = PhantomLabels([(VOLUME, LABELS)])
        node.segmenter.versions["anatomy"] = "anatomy-1"
        node.run(ct_images(VOLUME))
        yield node


def test_the_api_the_export_and_the_lists_agree(node):
    job = node.get("/api/jobs/1").json()
    right, left = job["result"]["right"], job["result"]["left"]
    assert left["pneumothorax_ml"] == pytest.approx(VOLUME.grid.volume_ml(LABELS == Label.LEFT_PNEUMOTHORAX), abs=0.1)
    assert (right["effusion_status"], right["pneumothorax_ml"]) == ("not_assessed", None)

    (row,) = csv.DictReader(node.get("/api/jobs.csv").content.decode("utf-8-sig").splitlines())
    assert tuple(row)[15 : 15 + len(FIRST)] == FIRST
    assert [float(row[f"left_effusion_range_{end}_ml"]) for end in ("low", "high")] == left["effusion_range_ml"]
    assert (float(row["left_pneumothorax_ml"]), row["right_pneumothorax_ml"]) == (left["pneumothorax_ml"], "")
    assert (row["right_possible_effusion_place"], row["left_effusion_loculated"]) == ("at the apex", "0")
    assert row["anatomy_model"] == "anatomy-1"
    for listed in (wording.outcome(job), node.get("/").text):
        assert listed.count("pneumothorax") == listed.count(f"pneumothorax {left['pneumothorax_ml']:.0f} mL") == 1


def test_a_result_without_the_later_keys_has_empty_cells():
    side = {"lung_ml": 2000.0, "lung_status": "measured", "effusion_status": "measured", "effusion_ml": 80.0}
    result = {"right": side, "left": side, "models": {"lung": "a", "effusion": "b"}, "partial": False, "warnings": []}
    assert not any(cell(result) for name, cell in RESULT_COLUMNS.items() if name not in FIRST)


def test_the_page_shows_the_gas_and_the_range_and_rings_the_doubtful_place(node, page):
    page.goto(f"{node.url}/jobs/1")
    for words in ("90% range", "Pneumothorax", "at the apex may be fluid", "simulation"):
        expect(page.locator("#findings")).to_contain_text(words)
    expect(page.locator(".key ul")).to_contain_text("Left pneumothorax")

    (doubt,) = node.get("/api/jobs/1/slices").json()["doubts"]
    assert LABELS[::-1][doubt["slice"], doubt["row"], doubt["column"]] == Label.RIGHT_POSSIBLE_EFFUSION
    page.get_by_role("slider").fill(str(doubt["slice"]))
    expect(page.locator("[data-note=slice]")).to_contain_text(f"Axial {doubt['slice'] + 1} of")
    picture = np.asarray(Image.open(BytesIO(page.locator("canvas").screenshot())).convert("RGB"), int)
    ring = np.argwhere((abs(picture - YELLOW) < 25).all(axis=2))
    scale = min(np.divide(picture.shape[:2], LABELS.shape[1:]))
    centre = (ring.mean(axis=0) - np.divide(picture.shape[:2], 2)) / scale + np.divide(LABELS.shape[1:], 2)
    assert centre == pytest.approx([doubt["row"] + 0.5, doubt["column"] + 0.5], abs=1)
