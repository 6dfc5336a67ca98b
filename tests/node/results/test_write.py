import json

import nibabel
import numpy as np
import pydicom
import pytest

from pleura.nets.volume import Grid
from pleura.node.findings import Findings
from pleura.node.findings.geometry import find_regions
from pleura.node.results import is_own_result, write_volume_results
from pleura.node.series import read_grid_file
from tests.node.results.sources import AXIAL, DRY, MODELS, WET, run, speckle, stack_of, validator_errors, written


def uids(results):
    return {uid for each in results.objects for uid in (each.sop_instance_uid, each.series_uid)}


def test_a_result_is_three_consistent_objects_and_a_document(tmp_path):
    stack = stack_of(speckle()[0])
    results = written(tmp_path, WET, DRY, stack)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["result.json", "seg.dcm", "sr.dcm", "summary.dcm"]
    document = json.loads((tmp_path / "result.json").read_text())
    assert document == results.document
    assert (document["series_uid"], document["study_uid"]) == (stack.series_uid, stack.study_uid)
    assert (document["models"], document["warnings"]) == (MODELS, [])
    assert Findings.from_json(document) == Findings(WET, DRY)
    for each in results.objects:
        dataset = pydicom.dcmread(each.path)
        assert (dataset.SOPInstanceUID, dataset.StudyInstanceUID) == (each.sop_instance_uid, stack.study_uid)
        assert is_own_result(dataset)
        assert {item.SoftwareVersions for item in dataset.ContributingEquipmentSequence} >= set(MODELS.values())
        purpose = dataset.ContributingEquipmentSequence[0].PurposeOfReferenceCodeSequence[0]
        assert (purpose.CodingSchemeDesignator, purpose.CodeMeaning) == ("99IHE", "Processing Algorithm")
    assert not is_own_result(stack.header)
    assert not [line for line in run("dcentvfy", *(each.path for each in results.objects)) if "Error" in line]
    assert results.summary_png.startswith(b"\x89PNG")


def test_uids_repeat_only_for_the_same_key_instances_and_models(tmp_path):
    stack = stack_of(speckle()[0])
    first = uids(written(tmp_path, stack=stack, key="a"))
    assert len(first) == 6
    assert uids(written(tmp_path, stack=stack, key="a")) == first
    assert not uids(written(tmp_path, stack=stack, key="b")) & first
    assert not uids(written(tmp_path, stack=stack, key="a", models=MODELS | {"lung": "other"})) & first
    assert not uids(written(tmp_path, key="a")) & first


def test_a_replacement_names_what_it_replaces(tmp_path):
    stack = stack_of(speckle()[0])
    old = written(tmp_path / "old", stack=stack, key="a", ends_in_lungs=True)
    new = written(tmp_path / "new", stack=stack, key="b", replaces=old.document)

    for before, after in zip(old.objects, new.objects, strict=True):
        assert pydicom.dcmread(before.path).SeriesDescription.startswith("PARTIAL pleura ")
        description = pydicom.dcmread(after.path).SeriesDescription
        assert f"replaces {before.series_number}" in description
        assert description.startswith("v2 pleura ")
        assert after.series_number == before.series_number + 10
    reports = [pydicom.dcmread(tmp_path / name / "sr.dcm") for name in ("old", "new")]
    assert [report.CompletionFlag for report in reports] == ["PARTIAL", "COMPLETE"]
    predecessor = reports[1].PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert predecessor.ReferencedSOPInstanceUID == reports[0].SOPInstanceUID
    assert (old.document["partial"], new.document["partial"]) == (True, False)
    assert new.document["warnings"] == ["This result replaces the one in series 9001, 9002, 9003."]
    assert not validator_errors(*(each.path for each in new.objects))


def test_a_stack_that_no_seg_can_refer_to_gets_a_label_file(tmp_path):
    results = written(tmp_path, stack=stack_of(speckle()[0], unreferable="Its UIDs are broken."))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["labels.nii.gz", "result.json", "summary.png"]
    assert (results.objects, results.summary_png) == ((), None)
    assert results.document["warnings"] == ["Its UIDs are broken."]


@pytest.mark.parametrize("affine", [np.diag([-2, -3, 4, 1]), [[0, 2, 0, 7], [1, 0, -3, 8], [4, 0, 0, 9], [0, 0, 0, 1]]])
def test_a_volumes_labels_lie_on_its_own_array_without_unreported_fluid(affine, tmp_path):
    stored = speckle()[1].T
    nibabel.save(nibabel.Nifti1Image(stored, np.array(affine, float)), tmp_path / "input.nii")
    labels, grid = read_grid_file(tmp_path / "input.nii")

    volume = speckle(grid)[0]
    write_volume_results(
        volume, labels, Findings(DRY, WET, regions=find_regions(volume, labels)), tmp_path, models=MODELS
    )
    image = nibabel.load(tmp_path / "labels.nii.gz")
    assert np.array_equal(image.dataobj, np.where(np.isin(stored, [1, 2, 4]), stored, 0))
    assert np.allclose(image.affine, affine)


def test_uneven_slices_are_resampled_to_their_true_positions(tmp_path):
    depths_mm = np.array([0, 2, 4, 6, 8, 10, 16, 22])
    volume, labels = speckle(Grid(depths_mm[:, None] * [0.0, 0, 1], AXIAL.row_step_mm, AXIAL.column_step_mm, 13, 17))
    findings = Findings(WET, WET, regions=find_regions(volume, labels))
    results = write_volume_results(volume, labels, findings, tmp_path, models=MODELS)
    found, grid = read_grid_file(tmp_path / "labels.nii.gz")
    assert np.allclose(grid.depths_mm, np.arange(0, 23, 2))
    assert np.array_equal(found, np.where(labels < 5, labels, 0)[[0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 7, 7]])
    assert "resampled" in results.document["warnings"][0]
