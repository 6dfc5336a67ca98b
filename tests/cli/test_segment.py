"""`pleura segment` and the Python functions under it, with the shipped weights."""

import json
import pkgutil
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
from typer.testing import CliRunner

import pleura.node
from pleura.cli import app
from pleura.nets.phantom import chest_phantom
from pleura.nets.segmenter import Segmenter
from pleura.nets.volume import Volume
from pleura.node.cohort.journal import JOURNAL
from pleura.node.synthetic import write_series
from tests.node.series.scans import scan

CHEST, LABELS = chest_phantom()
LISTS = ["results.csv", "results.html"]


def run(*arguments):
    return CliRunner().invoke(app, ["segment", *map(str, arguments)], catch_exceptions=False)


def written(folder):
    return sorted(path.name for path in folder.iterdir())


def result_folders(out):
    return [path for path in out.iterdir() if path.is_dir()]


@pytest.fixture(scope="module")
def result(tmp_path_factory, segmenter):
    folder = tmp_path_factory.mktemp("chest")
    write_series(CHEST, folder)
    return pleura.node.segment(folder, segmenter=segmenter)


@pytest.fixture
def remembered_labels(result, monkeypatch):
    """For tests of what happens around the networks, which would give the same labels again."""
    monkeypatch.setattr(Segmenter, "__call__", lambda *_: result.labels)


def test_python_gets_typed_findings_and_labels_and_can_save_them(result, tmp_path):
    assert result.findings.left.effusion_ml == pytest.approx(CHEST.grid.volume_ml(LABELS == 4), rel=0.3)
    assert result.findings.right.effusion_status == "none_detected"
    assert result.labels.shape == CHEST.hu.shape
    assert result.save(tmp_path).document["left"]["lung_ml"] == result.findings.left.lung_ml
    assert written(tmp_path) == ["result.json", "seg.dcm", "sr.dcm", "summary.dcm", "summary.png"]


def test_python_gets_the_cause_of_a_refusal(tmp_path):
    write_series(scan(), tmp_path, Modality="MR")
    with pytest.raises(pleura.node.Refusal, match="not a CT"):
        pleura.node.segment(tmp_path)
    with pytest.raises(FileNotFoundError):
        pleura.node.segment(tmp_path / "nothing")


@pytest.mark.usefixtures("remembered_labels")
def test_patients_who_share_uids_get_a_folder_each_and_a_bad_series_stops_neither(tmp_path):
    uids = {"StudyInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.4"}
    write_series(CHEST, tmp_path / "in/a", PatientID="A", **uids)
    write_series(CHEST, tmp_path / "in/b", PatientID="B", **uids)
    write_series(scan(), tmp_path / "in/c", SeriesNumber=7)[3].write_bytes(
        (tmp_path / "in/c/0004.dcm").read_bytes()[:-99]
    )

    done = run(shutil.make_archive(tmp_path / "in", "zip", tmp_path / "in"), "--out", tmp_path / "out")

    assert done.exit_code == 0
    assert [written(each) for each in result_folders(tmp_path / "out")] == [
        ["result.json", "seg.dcm", "sr.dcm", "summary.dcm", "summary.png"]
    ] * 2
    assert done.stdout.count("Pleural effusion") == 2
    assert done.stderr.startswith("Series 7")
    assert "damaged" in done.stderr
    with pytest.raises(pleura.node.Refusal, match="several studies"):
        pleura.node.segment(tmp_path / "in")


@pytest.mark.usefixtures("remembered_labels")
def test_broken_uids_give_the_volumes_and_a_nifti_label_map(tmp_path):
    write_series(CHEST, tmp_path / "in", FrameOfReferenceUID="")
    assert run(tmp_path / "in", "--out", tmp_path / "out").exit_code == 0
    (folder,) = result_folders(tmp_path / "out")
    assert written(folder) == ["labels.nii.gz", "result.json", "summary.png"]
    assert "Frame of Reference" in json.loads((folder / "result.json").read_text())["warnings"][-1]


@pytest.mark.usefixtures("remembered_labels")
def test_a_patient_with_no_identity_does_not_overwrite_the_last_one_from_the_same_path(tmp_path):
    blank = {"StudyInstanceUID": "0", "SeriesInstanceUID": "0", "StudyDate": ""}
    for volume in (CHEST, Volume(CHEST.hu + 1, CHEST.grid), CHEST):
        write_series(volume, tmp_path / "cd", **blank)
        run(tmp_path / "cd", "--out", tmp_path / "out")
    assert len(result_folders(tmp_path / "out")) == 2


@pytest.mark.usefixtures("remembered_labels")
def test_a_result_that_cannot_be_written_is_status_1_and_stops_no_other(tmp_path):
    for number in (1, 2):
        write_series(CHEST, tmp_path / f"in/{number}", SeriesNumber=number, FrameOfReferenceUID="")
    run(tmp_path / "in/1", "--out", tmp_path / "out")
    (blocked,) = result_folders(tmp_path / "out")
    shutil.rmtree(blocked)
    blocked.touch()
    done = run(tmp_path / "in", "--out", tmp_path / "out")
    assert (done.exit_code, len(list(tmp_path.rglob("result.json")))) == (1, 1)
    assert "can't be written" in done.stderr


@pytest.mark.parametrize("stage", ["pleura.node.series.discovery.grid_of", "pleura.node.analysis.measure"])
@pytest.mark.usefixtures("remembered_labels")
def test_a_fault_in_one_series_is_status_1_and_stops_no_other(stage, tmp_path, monkeypatch):
    working, faults = pkgutil.resolve_name(stage), [ZeroDivisionError("by zero")]

    def failing_once(*arguments, **options):
        if faults:
            raise faults.pop()
        return working(*arguments, **options)

    monkeypatch.setattr(stage, failing_once)
    for number in (1, 2):
        write_series(CHEST, tmp_path / f"in/{number}", SeriesNumber=number, FrameOfReferenceUID="")
    done = run(tmp_path / "in", "--out", tmp_path / "out")
    assert (done.exit_code, len(list(tmp_path.rglob("result.json")))) == (1, 1)
    assert "failed with an unexpected error: ZeroDivisionError: by zero" in done.stderr

    faults.append(ZeroDivisionError())
    with pytest.raises(ZeroDivisionError):
        pleura.node.segment(tmp_path / "in/1")


def test_a_volume_in_another_axis_order_gets_its_labels_on_its_own_grid(result, tmp_path):
    to_ras = np.diag([-1.0, -1, 1, 1])
    affine = np.eye(4)
    affine[:3] = np.transpose([[0, 0, 6], CHEST.grid.row_step_mm, CHEST.grid.column_step_mm, CHEST.grid.origins_mm[0]])
    nibabel.save(nibabel.Nifti1Image(CHEST.hu, to_ras @ affine), tmp_path / "ct.nii")

    assert run(tmp_path / "ct.nii", "--out", tmp_path / "out").exit_code == 0

    labels = nibabel.load(tmp_path / "out/labels.nii.gz")
    assert written(tmp_path / "out") == [JOURNAL, "labels.nii.gz", "result.json", *LISTS, "summary.png"]
    np.testing.assert_allclose(labels.affine, to_ras @ affine, atol=1e-4)
    assert np.mean(labels.get_fdata() != result.labels) < 0.001


@pytest.mark.parametrize(
    ("attributes", "cause"), [({}, "lungs"), ({"Modality": "MR"}, "not a CT"), ({"PatientAge": "007Y"}, "child")]
)
def test_a_refusal_is_one_line_with_status_3_and_no_result(attributes, cause, tmp_path):
    write_series(scan(), tmp_path / "in", SeriesDescription="[/bold]\x1b[2J", **attributes)
    done = run(tmp_path / "in", "--out", tmp_path / "out")
    (line,) = done.stderr.splitlines()
    assert (done.exit_code, done.stdout) == (3, "")
    assert cause in line
    assert '"[/bold] [2J"' in line
    assert written(tmp_path / "out") == [JOURNAL, *LISTS]


def test_an_empty_folder_is_refused_without_importing_torch(tmp_path):
    script = "import sys\nfrom pleura.cli import app\ntry: app()\nfinally: print('torch' in sys.modules)"
    command = [sys.executable, "-c", script, "segment", tmp_path, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (3, "False\n")
    assert "No DICOM images" in done.stderr


def test_wrong_usage_is_status_2_and_overwrites_nothing(tmp_path):
    (tmp_path / "ct.nii").touch()
    (tmp_path / "labels.nii.gz").write_text("someone's own labels")
    assert run(tmp_path / "nothing", "--out", tmp_path).exit_code == 2
    assert run(tmp_path, "--out", tmp_path / "ct.nii/out").exit_code == 2
    assert run(tmp_path / "ct.nii", "--out", tmp_path).exit_code == 2
    assert (tmp_path / "labels.nii.gz").read_text() == "someone's own labels"
    assert run(tmp_path / "ct.nii", "--out", tmp_path / "out", "--effusion", "lung-1").exit_code == 2
    assert run(tmp_path / "ct.nii", "--out", tmp_path / "out", "--lung", "nobody").exit_code == 2
    for name in LISTS:
        (tmp_path / name).write_text("someone's own")
        assert run(tmp_path, "--out", tmp_path).exit_code == 2
        assert (tmp_path / name).read_text() == "someone's own"
        (tmp_path / name).unlink()
