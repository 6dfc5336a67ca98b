from dataclasses import replace

import numpy as np
import pytest

from pleura.nets.labels import Label
from pleura.node.findings import Side, Status, measure
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.results.key_slices import Overview, close_ups
from pleura.node.results.orientation import AXIAL, CORONAL, SAGITTAL
from pleura.node.results.page import COLUMNS, HALF, WIDTH, YELLOW, Band
from pleura.node.results.summary import draw_summary
from pleura.node.results.summary_views import AXIAL_SIZE, CAPTION_HEIGHT, SAGITTAL_SIZE, SummaryViews
from pleura.node.results.views import View
from pleura.node.series.stack import Frame
from tests.node.findings.shapes import GRIDS, LEFT_X, LUNGS, box, draw, left_fluid
from tests.node.results.sources import MODELS

PARTS = (*LUNGS, left_fluid(60, z=(-90, 10)))
GAS = Label.LEFT_PNEUMOTHORAX, box(LEFT_X, (-80, -60))


def outline_box(picture, label):
    """(left, top, right, bottom) of the pixels in a label's colour."""
    rows, columns = np.nonzero((np.abs(np.asarray(picture, int) - SEGMENTS[label].rgb) < 25).all(axis=-1))
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


@pytest.mark.parametrize("name", ["oblong", "flipped", "on one side", "coronal", "sheared", "uneven"])
def test_every_grid_is_shown_upright_in_true_proportion_with_the_left_on_the_right(name):
    volume, labels = draw(GRIDS[name], *PARTS)
    findings = measure(volume, labels)
    chest_mm = Overview.choose(findings, 6).corners_mm
    # The fluid's corners, in mm from the middle of the picture: at the back, and toward the feet.
    planes = [(AXIAL, (20, 20, 120, 80)), (CORONAL, (20, -10, 120, 90)), (SAGITTAL, (20, -10, 80, 90))]
    for plane, corners_mm in planes:
        view = View.around(chest_mm, plane, (70, 50, -40), (400, 300))
        drawn = outline_box(view.render(volume, labels, findings.reported_labels), Label.LEFT_EFFUSION)
        assert (drawn - [200, 150, 200, 150]) * view.pixel_mm == pytest.approx(corners_mm, abs=4)


@pytest.fixture
def said(monkeypatch):
    """Each text that is drawn, with the places across the page at which it starts."""
    said, text = {}, Band.text

    def recording(band, x, baseline, words, size, colour, align="l"):
        width = text(band, x, baseline, words, size, colour, align)
        start = x - width * "lmr".index(align) / 2
        assert 0 <= start <= WIDTH - width
        said.setdefault(words.strip(), []).append(start)
        return width

    monkeypatch.setattr(Band, "text", recording)
    return said


def test_the_page_says_everything_on_its_own_side_and_within_its_edges(said):
    volume, labels = draw(GRIDS["axial"], *PARTS, GAS)
    findings = measure(volume, labels)
    findings = replace(
        findings,
        right=replace(findings.right, effusion_change_ml=-40.0),
        left=replace(findings.left, effusion_status=Status.AT_LEAST),
        warnings=("Short.", "A long warning. " * 20),
        prior_study_date="2001-02-03",
    )
    draw_summary(volume, labels, findings, MODELS, series_number=3)

    assert all(said[words][0] < WIDTH / 2 for words in ("None detected", "-40 mL", "On 2001-02-03", "2880 mL"))
    assert all(said[words][0] > WIDTH / 2 for words in ("at least", "600", "Moderate or larger", "not comparable"))
    assert all(said[words][0] > WIDTH / 2 for words in ("Left pneumothorax", "360 mL", "90% range"))
    assert "Right pneumothorax" not in said
    assert all(right < left for right, left in zip(said["R"], said["L"], strict=True))
    assert all(words in " ".join(said) for words in ("Short.", "RESEARCH USE ONLY", "Series 3", *MODELS.values()))


def test_each_finding_is_shown_under_its_side_and_a_small_one_is_enlarged():
    film = Label.RIGHT_EFFUSION, box((-100, -40), (68, 80), (20, 70))
    volume, labels = draw(GRIDS["axial"], *PARTS, GAS, film)
    fluid, gas = (band.image for band in SummaryViews(volume, labels, measure(volume, labels)).close_ups())
    rows = {Label.RIGHT_EFFUSION: (fluid, 0), Label.LEFT_EFFUSION: (fluid, 1), Label.LEFT_PNEUMOTHORAX: (gas, 1)}
    for label, (band, column) in rows.items():
        for left, size in ((COLUMNS[column], AXIAL_SIZE), (COLUMNS[column] + HALF - SAGITTAL_SIZE[0], SAGITTAL_SIZE)):
            start, top, end, bottom = outline_box(band.crop((left, CAPTION_HEIGHT, left + size[0], band.height)), label)
            assert max(end - start, bottom - top) > (130 if size is AXIAL_SIZE else 45), label


@pytest.mark.parametrize("name", ["axial", "flipped", "uneven"])
def test_the_pictures_are_named_after_the_sources_images(name, said):
    volume, labels = draw(GRIDS[name], *PARTS)
    findings = measure(volume, labels)
    frames = [Frame("", "", None, 900 - 2 * index) for index in range(len(labels))]
    draw_summary(volume, labels, findings, MODELS, frames=frames)
    wet = np.flatnonzero((labels == Label.LEFT_EFFUSION).any(axis=(1, 2)))
    assert f"on images {900 - 2 * wet[-1]} to {900 - 2 * wet[0]}" in said
    key_slice = np.abs(volume.grid.origins_mm[:, 2] - findings.left.effusion_depth_from_mm[2]).argmin()
    assert any(COLUMNS[1] < start < COLUMNS[1] + AXIAL_SIZE[0] for start in said[f"Image {900 - 2 * key_slice}"])


def test_a_doubtful_place_is_ringed_in_both_views_without_its_labels():
    doubt = Label.RIGHT_POSSIBLE_EFFUSION, box((-100, -60), (40, 80), (-60, -20))
    volume, labels = draw(GRIDS["flipped"], *LUNGS, doubt)
    findings = measure(volume, labels)
    (band,) = SummaryViews(volume, findings.keep_reported(labels), findings).close_ups()
    (place,) = close_ups(findings, Side.RIGHT)
    is_ring = (np.asarray(band.image) == YELLOW).all(axis=-1)[CAPTION_HEIGHT:, COLUMNS[0] : COLUMNS[0] + HALF]
    axial = View.around(place.frame_mm, AXIAL, place.through_mm, AXIAL_SIZE).moved_within(place.side_mm)
    sagittal = View.around(place.side_mm, SAGITTAL, place.through_mm, SAGITTAL_SIZE)
    for view, ring in ((axial, is_ring[:, : AXIAL_SIZE[0]]), (sagittal, is_ring[:, -SAGITTAL_SIZE[0] :])):
        y, x = np.argwhere(ring).mean(axis=0)
        assert (x, y) == pytest.approx(view.pixel_of((-80, 60, -40)), abs=8 / view.pixel_mm)
