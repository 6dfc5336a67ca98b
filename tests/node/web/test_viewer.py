import subprocess
import sys
from itertools import permutations, product

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pleura.nets.labels import Label
from pleura.nets.phantom import chest_phantom
from pleura.nets.volume import Grid, Volume
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import indices_at, labels_at
from pleura.node.jobs.retention import delete_expired
from pleura.node.results.orientation import DisplayOrientation
from pleura.node.synthetic import ct_images
from pleura.node.web.viewer.slices import HU_BITS
from tests.node.harness import PhantomLabels, chest

DIRECTIONS = {"L": (1, 0, 0), "R": (-1, 0, 0), "P": (0, 1, 0), "A": (0, -1, 0), "H": (0, 0, 1), "F": (0, 0, -1)}
EDGES = ("left", "right", "top", "bottom", "first", "last")
USUAL = {"axial": "RLAPHF", "coronal": "RLHFAP", "sagittal": "APHFRL"}


def test_any_orientation_is_shown_as_usual_and_each_marker_points_where_it_says():
    random = np.random.default_rng(0)
    for axes, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        tilt = Rotation.from_rotvec(random.uniform(-20, 20, 3), degrees=True).as_matrix()
        steps_mm = tilt @ np.eye(3)[:, axes] * signs * random.uniform(0.5, 5, 3)
        grid = Grid.from_affine(np.column_stack([steps_mm, np.zeros(3)]), (3, 4, 5))
        orientation = DisplayOrientation.of(grid)
        shown = np.stack([orientation.apply(plane) for plane in np.arange(60).reshape(grid.shape)[orientation.order]])
        at_mm = grid.positions_mm(*np.unravel_index(shown, grid.shape))
        assert "".join(orientation.markers[edge][0] for edge in EDGES) == USUAL[orientation.plane]
        for edge, voxel in {"right": (0, 0, 1), "bottom": (0, 1, 0), "last": (1, 0, 0)}.items():
            step_mm = at_mm[voxel] - at_mm[0, 0, 0]
            assert all(step_mm @ DIRECTIONS[letter] > 0 for letter in orientation.markers[edge])
        assert shown[0][orientation.pixel_shown(1, 3)] == np.ravel_multi_index((orientation.order[0], 1, 3), grid.shape)
        assert (shown.shape[1:], orientation.right_mm) == (
            orientation.shape,
            pytest.approx(at_mm[0, 0, 1] - at_mm[0, 0, 0]),
        )


@pytest.mark.parametrize(
    ("axes", "flipped", "as_shown"),
    [((0, 2, 1), (1, 2), lambda array: array[::-1]), ((1, 0, 2), (0, 2), lambda array: array[::-1].swapaxes(0, 1))],
    ids=["axial, stored sideways and mirrored", "coronal, stored upside down and mirrored"],
)
def test_the_slices_are_the_patients_own_with_the_labels_of_the_seg(serve, axes, flipped, as_shown):
    """Its frames end within a byte of the SEG."""
    volume, labels = chest_phantom(shape=(31, 45, 63), spacing_mm=(9.4, 6, 5.5))
    at_mm = volume.grid.positions_mm(*np.indices(volume.grid.shape))
    hu, stored_labels, at_mm = (
        np.flip(each.transpose(*axes, *range(3, each.ndim)), flipped) for each in (volume.hu, labels, at_mm)
    )
    stored = Volume(
        hu, Grid(at_mm[:, 0, 0], at_mm[0, 1, 0] - at_mm[0, 0, 0], at_mm[0, 0, 1] - at_mm[0, 0, 0], *hu.shape[1:])
    )
    node = serve()
    node.segmenter = PhantomLabels([(stored, stored_labels)])
    (job,) = node.run(ct_images(stored), quiet_s=60)  # A coronal series waits for an axial one.

    guide = node.get("/api/jobs/1/slices").json()
    planes = [np.frombuffer(node.get(f"/api/jobs/1/slices/{n}").content, "<u2") for n in range(guide["count"])]
    shown = np.reshape(planes, (-1, guide["rows"], guide["columns"]))
    assert np.array_equal((shown & 0x1FFF).astype(int) - 1024, as_shown(volume.hu))
    assert np.array_equal(shown >> 13, as_shown(labels))
    assert guide["pixel_mm"] == pytest.approx([6 if guide["plane"] == "axial" else 9.4, 5.5])
    for name, plane in guide["planes"].items():
        assert "".join(plane["markers"][edge] for edge in EDGES) == USUAL[name]
        index = plane["count"] * 3 // 4
        content = node.get(f"/api/jobs/1/slices/{index}?plane={name}&parts=true").content
        rows, columns = np.indices((plane["rows"], plane["columns"])).reshape(2, -1, 1)
        at_mm = plane["origins_mm"][index] + rows * plane["down_mm"] + columns * plane["right_mm"]
        pixels, parts = np.frombuffer(content, "<u2", len(at_mm)), np.frombuffer(content, "u1", offset=2 * len(at_mm))
        label_of = np.array([0, *(part["label"] for part in guide["parts"])])
        assert np.array_equal(label_of[parts], pixels >> 13)
        assert np.mean(pixels >> 13 != labels_at(labels, indices_at(volume.grid, *at_mm.T))) < 0.01 < np.mean(parts > 0)
    (fluid,) = (segment for segment in guide["segments"] if segment["slice_ml"])
    assert (fluid["label"], sum(fluid["slice_ml"])) == (
        Label.LEFT_EFFUSION,
        pytest.approx(job["result"]["left"]["effusion_ml"], abs=0.1),
    )


def test_every_segments_label_fits_beside_a_pixels_value():
    assert max(SEGMENTS) < 2 ** (16 - HU_BITS)


def test_once_the_images_are_deleted_the_page_says_so_and_keeps_the_findings(serve):
    node = serve(spool={"keep_images_hours": 0})
    node.run(chest())
    assert node.get("/api/jobs/1/slices/0").status_code == 200
    delete_expired(node.database, node.spool, node.settings)
    assert [node.get(f"/api/jobs/1/{path}").status_code for path in ("slices/0", "results.zip")] == [410, 200]
    page = node.get("/jobs/1").text
    assert [text in page for text in ("no longer here", "Greatest depth", "Run again", "<slice-viewer")] == [1, 1, 0, 0]


def test_showing_slices_imports_no_torch(serve):
    node = serve()
    node.run(chest())
    script = (
        "import sys, pathlib, pleura.node.service; from pleura.node.web.viewer.slices import Slices;"
        "import json; from pleura.node.findings import Findings; spool = pathlib.Path(sys.argv[1]);"
        "findings = Findings.from_json(json.loads(next(spool.rglob('result.json')).read_text()));"
        "Slices(spool.glob('series/*/images/*'), next(spool.rglob('seg.dcm')), findings, None).pixels('axial', 0);"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, node.spool.root], check=True)
