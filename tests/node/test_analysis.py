"""The choice of series. The phantom's own labels stand in for the networks, which other tests run."""

from dataclasses import replace

import numpy as np
import pytest
from pydicom.uid import generate_uid
from scipy import ndimage

from pleura.nets.phantom import chest_phantom
from pleura.nets.volume import Grid, Volume
from pleura.node.analysis import Analysis, choose, rivals
from pleura.node.findings import measure
from pleura.node.series import discover, read_stack
from pleura.node.synthetic import write_series

CHEST, LABELS = chest_phantom(shape=(48, 64, 64), spacing_mm=(6.0, 6.0, 6.0))
GRID = CHEST.grid
CORONAL = Volume(
    CHEST.hu.transpose(1, 0, 2),
    Grid(GRID.positions_mm(0, np.arange(64), 0), np.array([0, 0, 6.0]), GRID.column_step_mm, 48, 64),
)


def part(slices):
    return Volume(CHEST.hu[slices], Grid(GRID.origins_mm[slices], GRID.row_step_mm, GRID.column_step_mm, 64, 64))


class Study:
    def __init__(self, folder):
        self.folder, self.paths, self.runs = folder, [], 0
        self.uids = {"StudyInstanceUID": generate_uid(), "FrameOfReferenceUID": generate_uid()}

    def add(self, number, volume=CHEST, **attributes):
        paths = write_series(volume, self.folder / str(number), SeriesNumber=number, **self.uids | attributes)
        self.paths += paths
        return paths

    def segmenter(self, volume, progress):
        self.runs += 1
        positions = volume.grid.positions_mm(*np.indices(volume.grid.shape))
        x, y, z = np.moveaxis(np.rint((positions - GRID.origins_mm[0]) / 6).astype(int), -1, 0)
        return LABELS[z, y, x]

    def outcomes(self, **options):
        return {
            int(each.candidate.series.number if isinstance(each, Analysis) else each.series.number): (
                "analysed" if isinstance(each, Analysis) else each.reason
            )
            for group in rivals(discover(self.paths).candidates, **options)
            for each in choose(group, self.segmenter)
        }


@pytest.fixture
def study(tmp_path):
    return Study(tmp_path)


def test_one_series_of_a_study_is_analysed_and_each_other_is_told_why_not(study):
    study.add(1, CORONAL)
    study.add(2, ConvolutionKernel="B70f")
    study.add(3, ConvolutionKernel="B30f")
    study.add(4, LossyImageCompression="01")
    study.add(5, part(slice(20, 30)))
    assert study.outcomes() == {
        1: "Passed over for series 3: this one is not axial.",
        2: "Passed over for series 3: this one has a sharper, noisier kernel.",
        3: "analysed",
        4: "Passed over for series 3: this one has been through lossy compression.",
        5: "Passed over for series 3: this one is too small to hold a chest.",
    }
    assert study.runs == 1


def test_all_series_takes_every_one(study):
    study.add(1)
    study.add(2, CORONAL)
    assert study.outcomes(all_series=True) == {1: "analysed", 2: "analysed"}


def test_each_study_gets_its_own_result(study):
    study.add(1)
    study.add(2, StudyInstanceUID=generate_uid())
    assert study.outcomes() == {1: "analysed", 2: "analysed"}


def test_a_whole_chest_beats_half_of_one_that_looks_better_on_paper(study):
    study.add(1, part(slice(0, 30)))
    study.add(2, CORONAL)
    assert study.outcomes() == {1: "Passed over for series 2: this one shows less of the chest.", 2: "analysed"}


def test_other_reconstructions_of_a_scan_that_cuts_the_chest_off_are_not_tried(study):
    study.add(1, part(slice(0, 30)))
    study.add(2, part(slice(0, 30)), ConvolutionKernel="LUNG")
    assert study.outcomes()[1] == "analysed"
    assert study.runs == 1


def test_bad_series_give_way_to_the_next(study):
    study.add(1)[9].write_bytes(study.paths[9].read_bytes()[:-500])
    study.add(2, part(np.r_[:20, 26:48]))
    study.add(3, CORONAL)
    outcomes = study.outcomes()
    assert "truncated or damaged" in outcomes[1]
    assert "gap of 42 mm" in outcomes[2]
    assert outcomes[3] == "analysed"


def test_a_gap_below_the_lungs_does_no_harm(study):
    study.add(1, part(np.r_[0, 3:48]))
    assert study.outcomes() == {1: "analysed"}


def thinner(hu):
    """These values in slices 3 mm apart, which the headers alone would prefer."""
    origins_mm = GRID.origins_mm[0] + np.outer(np.arange(95), [0, 0, 3])
    return Volume(np.repeat(hu.astype(np.int16), 2, axis=0)[:95], replace(GRID, origins_mm=origins_mm))


@pytest.mark.parametrize(
    ("hu", "attributes", "reason"),
    [
        (np.where(np.isin(LABELS, (1, 2)), CHEST.hu + 150, CHEST.hu), {}, "shows less aerated lung"),
        (np.where(abs(CHEST.hu) < 200, CHEST.hu * 1.35, CHEST.hu), {}, "contrast of a low-keV image"),
        (CHEST.hu, {"SeriesDescription": "Expiration"}, "labelled as expiratory"),
        (CHEST.hu, {"SeriesDescription": "AC CT"}, "attenuation correction"),
        (CHEST.hu, {"SeriesDescription": "VNC"}, "spectral"),
        (CHEST.hu, {"SliceThickness": 15}, "slabs"),
    ],
)
def test_thinner_slices_do_not_outweigh_a_drawback_in_the_header_or_the_pixels(study, hu, attributes, reason):
    study.add(1)
    study.add(2, thinner(hu), **attributes)
    outcomes = study.outcomes()
    assert (outcomes[1], study.runs) == ("analysed", 1)
    assert reason in outcomes[2]


def test_the_pixels_overrule_swapped_labels_of_the_breath(study):
    exhaled = np.where(np.isin(LABELS, (1, 2)), CHEST.hu + 150, CHEST.hu)
    study.add(1, SeriesDescription="Expiration")
    study.add(2, Volume(exhaled, GRID), SeriesDescription="Inspiration")
    assert study.outcomes() == {1: "analysed", 2: "Passed over for series 1: this one shows less aerated lung."}


def test_the_volumes_hold_in_the_kinds_of_series_that_are_analysed_with_a_warning(test_data, segmenter):
    volume = read_stack(test_data.glob("dicom/lung1-024/*")).volume
    hu, labels = volume.hu, segmenter(volume, None)
    noise = 90 * np.random.default_rng(0).standard_normal(hu.shape, np.float32)
    kinds = {  # Each has its values, and the share of the chest's height that its breath leaves.
        "expiration": (np.where((labels > 0) & (hu < -500), hu + 150, hu), 0.75),
        "attenuation correction": (ndimage.uniform_filter(hu + noise, (1, 3, 3)), 0.85),
        "high keV": (np.where(hu > 40, 20 + hu // 2, np.where((hu < 0) & (hu > -200), hu * 4 // 5, hu)), 1),
    }
    plain = measure(volume, labels).left
    for name, (values, height) in kinds.items():
        grid = replace(volume.grid, origins_mm=volume.grid.origins_mm * [1, 1, height])
        changed = Volume(values.astype(np.int16), grid)
        found = measure(changed, segmenter(changed, None)).left
        assert found.effusion_ml / height == pytest.approx(plain.effusion_ml, rel=0.15), name
        assert found.lung_ml / height == pytest.approx(plain.lung_ml, rel=0.05), name
