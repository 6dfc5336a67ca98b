from dataclasses import replace

import numpy as np
import pydicom
import pytest

from pleura.nets.labels import Label
from pleura.node.findings import measure
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.results import is_own_result
from pleura.node.results.outlines import build_outlines
from pleura.node.results.page import YELLOW, Canvas
from pleura.node.results.provenance import Provenance
from tests.node.findings.shapes import GRIDS, LUNGS, box, draw, left_fluid
from tests.node.results.sources import MODELS, run, speckle, stack_of, validator_errors, written

PROVENANCE = Provenance("key", MODELS, 1, False, None)
DOUBT = Label.RIGHT_POSSIBLE_EFFUSION, box((-100, -60), (40, 80), (-60, -20))


def positions_mm(image, colour):
    """Where the pixels of a colour lie in the patient, by the image's own header."""
    pixels = np.frombuffer(image.PixelData, np.uint8).reshape(image.Rows, image.Columns, 3)
    rows, columns = np.nonzero(np.logical_and.reduce([pixels[..., index] == each for index, each in enumerate(colour)]))
    across, down = np.reshape(image.ImageOrientationPatient, (2, 3)) * np.float64(image.PixelSpacing)[::-1, None]
    return np.float64(image.ImagePositionPatient) + np.outer(rows, down) + np.outer(columns, across)


@pytest.mark.parametrize("name", ["oblong", "flipped", "coronal", "sheared", "uneven"])
def test_the_outlines_lie_where_their_headers_say_on_slices_through_the_chest(name, monkeypatch):
    monkeypatch.setattr(Canvas, "mark", lambda *_: None)  # The legend has the same colours.
    volume, labels = draw(GRIDS[name], *LUNGS, left_fluid(60, z=(-90, 10)), DOUBT)
    stack, grid = stack_of(volume), volume.grid
    fluid_mm, ring_mm, sources = [], [], []
    for image in build_outlines(stack, labels, measure(volume, labels), PROVENANCE):
        uid = image.SourceImageSequence[0].ReferencedSOPInstanceUID
        sources.append(next(index for index, frame in enumerate(stack.frames) if frame.sop_instance_uid == uid))
        assert np.float64(image.ImagePositionPatient) @ grid.normal == pytest.approx(grid.depths_mm[sources[-1]])
        fluid_mm.append(positions_mm(image, SEGMENTS[Label.LEFT_EFFUSION].rgb))
        ring_mm.append(positions_mm(image, YELLOW))
    fluid_mm = np.concatenate(fluid_mm)
    assert [*fluid_mm.min(axis=0), *fluid_mm.max(axis=0)] == pytest.approx([20, 20, -90, 120, 80, 10], abs=6)
    assert np.concatenate(ring_mm).mean(axis=0) == pytest.approx((-80, 60, -40), abs=10)
    chest_mm, shown_mm = grid.depths_mm[labels.any(axis=(1, 2))], grid.depths_mm[sources]
    assert shown_mm[0] <= chest_mm[0] < chest_mm[-1] <= shown_mm[-1]
    assert 0 < np.diff(shown_mm).min() <= np.diff(shown_mm).max() <= 5 + np.diff(grid.depths_mm).max()


def test_the_text_hides_nothing_of_the_slice(monkeypatch):
    volume, labels = draw(GRIDS["oblong"], *LUNGS, left_fluid(60, z=(-90, 10)), DOUBT)
    stack, findings = stack_of(volume), measure(volume, labels)
    lettered = [each.PixelData for each in build_outlines(stack, labels, findings, PROVENANCE)]
    monkeypatch.setattr(Canvas, "mark", lambda *_: None)
    for pixels, bare in zip(lettered, build_outlines(stack, labels, findings, PROVENANCE), strict=True):
        changed = np.flatnonzero(np.frombuffer(pixels, np.uint8) != np.frombuffer(bare.PixelData, np.uint8))
        last_row = changed[-1] // (3 * bare.Columns)
        assert bare.ImagePositionPatient[1] + last_row * bare.PixelSpacing[0] < volume.grid.origins_mm[0, 1]


def test_the_series_is_valid_follows_the_sources_numbers_and_is_written_only_on_request(tmp_path):
    stack = stack_of(speckle()[0])
    stack = replace(
        stack, frames=tuple(replace(each, instance_number=50 - each.instance_number) for each in stack.frames)
    )
    results = written(tmp_path, stack=stack, outlines=True)
    paths = sorted((tmp_path / "outlines").iterdir())
    images = [pydicom.dcmread(path) for path in paths]
    listed = results.document["objects"]["outlines"]
    assert [each.SOPInstanceUID for each in images] == listed["sop_instance_uids"]
    assert len(set(listed["sop_instance_uids"])) == len(stack.frames)
    assert {(each.SeriesInstanceUID, each.SeriesNumber) for each in images} == {(listed["series_uid"], 9004)}
    assert {each.FrameOfReferenceUID for each in images} == {stack.header.FrameOfReferenceUID}
    assert [each.ImagePositionPatient[2] for each in images] == stack.volume.grid.origins_mm[::-1, 2].tolist()
    assert all(is_own_result(each) and each.Modality != "CT" for each in images)
    assert not validator_errors(paths[0], paths[-1])
    assert not [line for line in run("dcentvfy", *tmp_path.rglob("*.dcm")) if "Error" in line]

    assert "outlines" not in written(tmp_path, stack=stack).document["objects"]
    assert not list(tmp_path.glob("outlines/*")), "those of the earlier run may differ from this result"
