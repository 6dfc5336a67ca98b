import csv
import json
import shutil
from pathlib import Path

import highdicom as hd
import numpy as np
import pytest

from pleura.nets.patient_keys import patient_key
from pleura.node.findings import measure
from pleura.node.results import write_results
from pleura.node.series import read_stack
from pleura.node.synthetic import ct_images, save_images
from tests.cli.versions import pleura
from tests.programs import Orthanc
from tests.train.importing.sources import GRID, LABELS, LUNGS, MASKS, NAMES, VOLUME, WITH_GAS, imported, rtstruct, seg

CORRECTED = np.where((LABELS == 4) & (np.arange(len(LABELS)) > 16)[:, None, None], 2, LABELS)


@pytest.fixture
def images(tmp_path):
    images = list(ct_images(VOLUME, PatientID="MRN-7", PatientName="Doe^Jane"))
    save_images(images, tmp_path / "source/ct")
    return images


@pytest.fixture
def run(tmp_path):
    def run(*objects):
        save_images(objects, tmp_path / "source/labels")
        return imported(tmp_path / "source", tmp_path / "set")

    return run


def masks_of(labels):
    return {name: labels == value for name, value in NAMES.items()}


def own_seg(tmp_path):
    stack = read_stack(sorted((tmp_path / "source/ct").iterdir()))
    assert np.array_equal(stack.volume.hu, VOLUME.hu)
    models = {"lung": "a", "effusion": "b"}
    results = write_results(stack, LABELS, measure(VOLUME, LABELS), tmp_path / "source/own", models=models)
    return next(each.path for each in results.objects if each.kind == "seg")


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP", "RTSTRUCT"])
def test_each_kind_of_object_gives_the_very_labels(images, run, kind):
    _, cases = run(rtstruct(images) if kind == "RTSTRUCT" else seg(images, kind=kind))
    ((case, labels),) = cases.values()
    assert np.array_equal(labels, LABELS)
    assert case.labelled == {"lung": "expert", "effusion": "expert"}
    assert case.patient == patient_key("mrn-7")
    assert not {"doe", "jane", "mrn"} & set(case.id.lower().split("-"))


def test_the_key_to_a_case_s_source_is_listed_and_lies_outside_the_data_set(images, run, tmp_path):
    (case_id,) = run(seg(images))[1]
    listing = ["data", "list", tmp_path / "set"]
    assert "MRN-7" in pleura(*listing).stdout
    assert "MRN-7" not in pleura(*listing, "--csv").stdout
    (row,) = csv.DictReader(pleura(*listing, "--csv", "--sources").stdout.lstrip("\ufeff").splitlines())
    assert (row["Case"].lstrip("'"), row["Series UID"]) == (case_id, images[0].SeriesInstanceUID)
    assert Path(row["Source"], row["Found in"]) == tmp_path / "source/labels/0001.dcm"
    assert (tmp_path / "set.sources.jsonl").stat().st_mode & 0o777 == 0o600
    assert not any(b"MRN-7" in path.read_bytes() for path in (tmp_path / "set").iterdir())
    copy = pleura("data", "list", shutil.copytree(tmp_path / "set", tmp_path / "copy"))
    assert (copy.exit_code, "MRN-7" in copy.stdout) == (0, False)


@pytest.mark.parametrize("change", ["coronal", "flipped and cropped", "thicker"])
def test_a_seg_on_another_grid_is_placed_by_position(images, run, change):
    def geometry(array):
        steps = GRID.origins_mm[1] - GRID.origins_mm[0], GRID.row_step_mm, GRID.column_step_mm
        affine = np.vstack([np.column_stack([*steps, GRID.origins_mm[0]]), [0, 0, 0, 1]])
        channels = {"SegmentNumber": [1, 2, 3, 4]}
        volume = hd.Volume(array, affine, "PATIENT", images[0].FrameOfReferenceUID, channels=channels)
        if change == "coronal":
            return volume.permute_spatial_axes([1, 0, 2])
        return volume[1::3] if change == "thicker" else volume[:, -3:3:-1, 4:-4]

    ((_, labels),) = run(seg(images, geometry=geometry))[1].values()
    assert np.array_equal(labels[:27], LABELS[1::3].repeat(3, 0) if change == "thicker" else LABELS[:27])


def test_a_contour_inside_another_is_a_hole_and_other_structures_are_named(images, run):
    holed = LUNGS.copy()
    holed[15, 19:22, 16:19] = 0
    assert LUNGS[15, 18:23, 15:20].all()
    result, cases = run(rtstruct(images, {"Lung_R": holed == 1, "Lung_L": holed == 2, "Lungs-GTV": LABELS > 0}))
    ((case, labels),) = cases.values()
    assert (case.labelled, np.array_equal(labels, holed)) == ({"lung": "expert"}, True)
    assert "left out: Lungs-GTV" in result.stdout


@pytest.mark.parametrize(
    "fault", ["lies on no slice", "Frame of Reference", "is missing", "damaged", "neither is dated"]
)
def test_labels_that_cannot_be_trusted_are_refused_by_name(images, run, fault):
    objects = [rtstruct(images, shift_mm=(0, 0, 4)) if fault == "lies on no slice" else seg(images)]
    match fault:
        case "Frame of Reference":
            objects[0].FrameOfReferenceUID = "1.2.3"
        case "is missing":
            objects[0].ReferencedSeriesSequence[0].SeriesInstanceUID = "1.2.3"
        case "damaged":
            objects[0].PixelData = objects[0].PixelData[:1000]
        case "neither is dated":
            objects.append(seg(images, masks_of(CORRECTED)))
    result, cases = run(*objects)
    assert (result.exit_code, cases) == (3, {})
    assert fault in result.stderr
    assert "labels/0001.dcm" in result.stderr


def test_the_later_correction_wins_and_files_of_different_structures_add_up(images, run):
    lungs, old, new = (
        {name: mask for name, mask in masks_of(labels).items() if word in name}
        for labels, word in ((CORRECTED, "Lung"), (LABELS, "effusion"), (CORRECTED, "effusion"))
    )
    _, cases = run(seg(images, new, date="20250202"), seg(images, old), seg(images, lungs, program="Other"))
    ((case, labels),) = cases.values()
    assert np.array_equal(labels, CORRECTED)
    assert case.labelled == {"lung": "model", "effusion": "expert"}


def test_pleura_s_own_result_is_no_label_and_saving_it_again_makes_no_expert(images, run, tmp_path):
    own_seg(tmp_path)
    result, cases = run()
    assert (cases, "pleura's own result" in result.stderr) == ({}, True)
    ((case, _),) = run(seg(images, MASKS))[1].values()
    assert case.labelled == {"lung": "model", "effusion": "model"}


def test_gas_that_a_reader_adds_does_not_make_the_lungs_an_expert_s(images, run, tmp_path):
    own_seg(tmp_path)
    ((case, labels),) = run(seg(images, masks_of(WITH_GAS) | {"Pneumothorax": WITH_GAS > 4}))[1].values()
    assert np.array_equal(labels, WITH_GAS)
    assert case.labelled == {"lung": "model", "effusion": "model", "pneumothorax": "expert"}


def test_a_seg_corrected_in_a_viewer_comes_from_orthanc(images, tmp_path, monkeypatch):
    own = own_seg(tmp_path)
    corrected = save_images([seg(images, masks_of(CORRECTED), program="pleura effusion")], tmp_path / "viewer")
    with Orthanc(tmp_path / "orthanc", plugins=()) as orthanc:
        orthanc.store([*(tmp_path / "source/ct").iterdir(), own])
        result, _ = imported(orthanc.url, tmp_path / "set")
        assert (result.exit_code, "other than pleura's own" in result.stderr) == (3, True)
        orthanc.store(corrected)
        assert imported(orthanc.url, tmp_path / "set", "--study", "1.2.3")[1] == {}
        url = orthanc.url.replace("//", "//alice:hunter2@")
        ((case, labels),) = imported(url, tmp_path / "set", "--study", images[0].StudyInstanceUID)[1].values()
    assert json.loads((tmp_path / "set.sources.jsonl").read_text())["source"] == orthanc.url
    assert np.array_equal(labels, CORRECTED)
    assert case.labelled == {"lung": "model", "effusion": "expert"}  # Only the fluid was touched.
    result, _ = imported(orthanc.url, tmp_path / "set")
    assert (result.exit_code, "can't be reached" in result.stderr) == (3, True)


@pytest.mark.parametrize("later", ["saved unchanged", "lungs corrected"])
def test_pleura_s_fluid_in_a_later_file_does_not_undo_a_reader_s_correction(images, run, tmp_path, later):
    own_seg(tmp_path)
    lungs = LABELS.copy()
    lungs[15, 19:22, 16:19] *= later == "saved unchanged"
    _, cases = run(seg(images, masks_of(CORRECTED)), seg(images, masks_of(lungs), date="20250202"))
    ((case, labels),) = cases.values()
    assert np.array_equal(labels > 2, CORRECTED > 2)
    assert np.array_equal(labels == 1, lungs == 1)
    assert case.labelled == {"lung": "model" if later == "saved unchanged" else "expert", "effusion": "expert"}


def test_segments_with_a_viewer_s_default_names_can_be_told_apart(images, tmp_path):
    save_images([seg(images, {"Segment 1": LUNGS > 0, "Segment 2": LABELS > 2})], tmp_path / "source/labels")
    _, cases = imported(tmp_path / "source", tmp_path / "set", "--label", "Segment 2=effusion")
    ((_, labels),) = cases.values()
    assert np.array_equal(labels, LABELS - LUNGS)


def test_a_segment_without_a_name_is_known_by_its_code(images, run):
    unnamed = seg(images, {"Segment 1": LABELS > 2})
    unnamed.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0].CodeMeaning = "Pleural effusion"
    ((_, labels),) = run(unnamed)[1].values()
    assert np.array_equal(labels, LABELS - LUNGS)
