import json

import numpy as np
import pytest
from scipy import ndimage

from pleura.nets.labels import Label
from pleura.nets.volume import Grid, Volume
from pleura.node.findings import SMALLEST_EFFUSION_ML, Findings, measure
from pleura.node.findings.fluid import Depth
from pleura.node.findings.geometry import find_regions
from tests.node.findings.shapes import BACK_MM, FLUID_HU, GRIDS, LEFT_X, LUNGS, SIDE_ML, box, draw, left_fluid

AXIAL = GRIDS["axial"]


@pytest.mark.parametrize("name", GRIDS)
def test_a_known_shape_measures_the_same_on_every_grid(name):
    findings = measure(*draw(GRIDS[name], *LUNGS, left_fluid(60)), patient_position="HFS")

    right, left = findings.right, findings.left
    assert right.lung_ml == pytest.approx(SIDE_ML, rel=0.01)
    assert (right.effusion_status, right.effusion_ml, right.effusion_size) == ("none_detected", 0, "none")
    assert (right.effusion_hu, right.effusion_depth_mm) == (None, None)
    assert left.lung_ml == pytest.approx(SIDE_ML * 100 / 160, rel=0.01)
    assert left.effusion_ml == pytest.approx(SIDE_ML * 60 / 160, rel=0.01)
    assert left.effusion_percent == pytest.approx(37.5, abs=0.5)
    assert left.effusion_depth_mm == pytest.approx(60, abs=3 if name == "oblique" else 1.5)
    assert left.effusion_depth_from_mm[1] == pytest.approx(BACK_MM - 60, abs=2)
    assert (left.effusion_status, left.effusion_size, left.effusion_hu) == ("measured", "moderate", FLUID_HU)
    assert (findings.warnings, findings.complete, findings.ends_in_lungs) == ((), True, False)


def test_attenuation_leaves_out_the_edges():
    volume, labels = draw(AXIAL, *LUNGS, left_fluid(40))
    fluid = labels == Label.LEFT_EFFUSION
    volume.hu[fluid & ~ndimage.binary_erosion(fluid)] = -400
    assert measure(volume, labels).left.effusion_hu == FLUID_HU


def test_attenuation_weighs_each_slice_by_its_extent():
    volume, labels = draw(GRIDS["uneven"], *LUNGS, left_fluid(40))
    volume.hu[(labels == Label.LEFT_EFFUSION) & (volume.grid.depths_mm > 0)[:, None, None]] = 30
    assert measure(volume, labels).left.effusion_hu == pytest.approx(20, abs=1)


def test_a_film_that_is_all_edge_has_no_attenuation():
    left = measure(*draw(AXIAL, *LUNGS, left_fluid(4))).left
    assert (left.effusion_ml, left.effusion_depth_mm, left.effusion_hu) == (72, 4, None)


def test_fluid_that_climbs_the_side_wall_adds_no_depth():
    on_wall = Label.LEFT_EFFUSION, box((116, 120), (-40, BACK_MM))
    assert measure(*draw(AXIAL, *LUNGS, left_fluid(10), on_wall)).left.effusion_depth_mm == 10


def test_fluid_behind_the_dome_adds_no_depth():
    recess = Label.LEFT_EFFUSION, box(LEFT_X, (30, BACK_MM), (-102, -90))
    assert measure(*draw(AXIAL, *LUNGS, left_fluid(10), recess)).left.effusion_depth_mm == 10


def test_two_pockets_give_the_depth_of_one():
    pockets = [(Label.LEFT_EFFUSION, box(x, (50, BACK_MM))) for x in ((20, 40), (100, 120))]
    assert measure(*draw(AXIAL, *LUNGS, *pockets)).left.effusion_depth_mm == 30


@pytest.mark.parametrize(
    ("depth_mm", "hemithorax_mm", "size"),
    [
        (20, 160, "small"),
        (35, 200, "small"),
        (29, 110, "small"),
        (38, 160, "moderate"),
        (60, 160, "moderate"),
        (85, 160, "moderate"),
        (105, 220, "large"),
        (95, 160, "large"),
    ],
)
def test_size_goes_by_quartile_and_on_a_border_by_depth(depth_mm, hemithorax_mm, size):
    assert Depth(depth_mm, (0, 0, 0), hemithorax_mm).size == size


@pytest.mark.parametrize(
    ("position", "size"), [("HFS", "large"), ("FFS", "large"), ("HFP", None), ("FFDL", None), ("", "large")]
)
def test_only_a_supine_patient_gets_a_size(position, size):
    assert measure(*draw(AXIAL, *LUNGS, left_fluid(120)), patient_position=position).left.effusion_size == size


def test_with_no_stated_position_fluid_at_the_front_gets_no_size():
    left = measure(*draw(AXIAL, *LUNGS, (Label.LEFT_EFFUSION, box(LEFT_X, (-80, -40))))).left
    assert (left.effusion_depth_mm, left.effusion_size) == (40, None)


@pytest.mark.parametrize("more_voxels", [-1, 0])
def test_fluid_is_reported_from_the_smallest_volume(more_voxels):
    volume, labels = draw(AXIAL, *LUNGS)
    count = int(np.ceil(SMALLEST_EFFUSION_ML / AXIAL.voxel_ml[0] + 1e-6)) + more_voxels
    labels.flat[np.flatnonzero(labels == Label.LEFT_LUNG)[:count]] = Label.LEFT_EFFUSION
    findings = measure(volume, labels)
    reported = more_voxels == 0
    assert (Label.LEFT_EFFUSION in findings.reported_labels) == reported
    assert findings.left.effusion_ml == (pytest.approx(SMALLEST_EFFUSION_ML, abs=0.1) if reported else 0)


def test_findings_come_back_from_json_with_keys_of_a_later_release():
    findings = measure(*draw(AXIAL, *LUNGS, left_fluid(40)))
    stored = json.loads(json.dumps(findings.as_json()))
    stored["new"] = stored["left"]["new"] = 1
    assert Findings.from_json(stored) == findings


@pytest.mark.parametrize("seed", range(3))
def test_a_region_has_its_labels_exact_volume_and_samples_all_its_voxels_and_no_others(seed):
    grid = Grid(np.cumsum([[0, 0, 1.0], [0, 0, 2], [0, 0, 5], [0, 0, 1]], axis=0), *np.eye(3)[[1, 0]], 5, 7)
    labels = np.random.default_rng(seed).choice(np.array([0, 1, 1, 1, 2, 4], np.uint8), grid.shape)
    numbered = np.arange(labels.size, dtype=np.int16).reshape(grid.shape)
    for label, region in find_regions(Volume(numbered, grid), labels).items():
        assert region.volume_ml == pytest.approx(grid.volume_ml(labels == label))
        assert set(region.hu) == set(numbered[labels == label])
