"""From storescu through `pleura serve` into a real Orthanc."""

import os
import socket
import subprocess

import numpy as np
import pydicom
import pytest

from bench.processes import PLEURA
from pleura.nets.labels import Label
from pleura.node.findings import measure
from pleura.node.series import read_stack
from tests.e2e.node import Serve, phantom_files
from tests.orthanc.routing import logged, routing
from tests.programs import Orthanc, program, wait_for


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc")) as orthanc:
        yield orthanc


@pytest.fixture(scope="module")
def node(tmp_path_factory, orthanc):
    with Serve(tmp_path_factory.mktemp("node"), "--orthanc", orthanc.url, analysis={"long_wait_s": 5}) as node:
        node.wait_for_worker()
        yield node


def results_in_orthanc(node, orthanc, paths, tmp_path):
    """Sends a series, and returns its job and its SEG, having checked what Orthanc then holds."""
    source = pydicom.dcmread(paths[0], stop_before_pixels=True)
    orthanc.store(paths[:1])
    node.send(paths, "--propose-jls-lossless")
    *_, job = node.finished(source.StudyInstanceUID)
    assert job["state"] == "done", job["reason"]
    assert len(orthanc.find("Study", StudyInstanceUID=source.StudyInstanceUID)) == 1
    stored = orthanc.datasets(StudyInstanceUID=source.StudyInstanceUID)
    assert sorted(found.Modality for found in stored) == ["CT", "OT", "SEG", "SR"]
    for found in (found for found in stored if found.Modality != "CT"):
        found.save_as(tmp_path / "stored.dcm")
        report = subprocess.run([program("dciodvfy"), tmp_path / "stored.dcm"], capture_output=True, text=True).stderr
        assert [line for line in report.splitlines() if line.startswith("Error")] == []
    return job, next(found for found in stored if found.Modality == "SEG")


def test_the_phantom_comes_back_as_seg_sr_and_summary_and_the_seg_is_the_label_map(node, orthanc, tmp_path, segmenter):
    paths = phantom_files(tmp_path / "ct", PatientName="Secret^Name", PatientID="SECRET-ID")
    job, seg = results_in_orthanc(node, orthanc, paths, tmp_path)
    assert job["result"]["left"]["effusion_ml"] > 200
    assert job["result"]["right"]["effusion_status"] == "none_detected"
    assert "secret" not in node.log.read_text().lower()

    volume = read_stack(paths).volume
    placed = np.zeros(volume.hu.shape, np.uint8)
    names = {segment.SegmentNumber: segment.SegmentLabel for segment in seg.SegmentSequence}
    labels = {
        "Right lung": Label.RIGHT_LUNG,
        "Left lung": Label.LEFT_LUNG,
        "Left pleural effusion": Label.LEFT_EFFUSION,
    }
    for frame, pixels in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        position = np.array(frame.PlanePositionSequence[0].ImagePositionPatient, float)
        (index,) = np.flatnonzero(np.abs(volume.grid.origins_mm - position).max(axis=1) < 0.01)
        placed[index][pixels > 0] = labels[names[frame.SegmentIdentificationSequence[0].ReferencedSegmentNumber]]
    expected = segmenter(volume)
    measure(volume, expected).keep_reported(expected)
    np.testing.assert_array_equal(placed, expected)


def test_each_real_series_comes_back(node, orthanc, tmp_path, test_data):
    folders = sorted(folder for folder in (test_data / "dicom").iterdir() if folder.is_dir())
    results = {
        folder.name: results_in_orthanc(node, orthanc, sorted(folder.glob("*.dcm")), tmp_path)[0]["result"]
        for folder in folders
    }
    left, right = (results["lung1-024"][side]["effusion_ml"] or 0 for side in ("left", "right"))
    assert left > max(400, 2 * right)


def test_what_is_not_ct_is_a_refused_job_that_says_so(node, tmp_path):
    node.send(phantom_files(tmp_path, AccessionNumber="MR1", Modality="MR", SOPClassUID=pydicom.uid.MRImageStorage)[:2])
    node.finished("MR1")
    (line,) = [line for line in node.command("jobs", "list").stdout.splitlines() if "MR1" in line]
    assert "refused" in line
    assert "It is not a CT" in line


def test_ct_stored_in_an_orthanc_with_the_plugin_gets_its_result(node, tmp_path):
    with routing(tmp_path / "orthanc", node.dicom_port) as router:
        logged(router, "pleura: forwarding CT")
        router.store(phantom_files(tmp_path / "ct", AccessionNumber="ROUTED"))
        wait_for(lambda: [job for job in node.jobs("ROUTED") if (job["state"], job["images"]) == ("done", 48)])


def test_memory_and_threads_stay_flat_over_5000_bare_connections(node):
    def knock(times):
        for _ in range(times):
            socket.create_connection(("127.0.0.1", node.dicom_port)).close()
        assert subprocess.run([program("echoscu"), "127.0.0.1", str(node.dicom_port)]).returncode == 0

    knock(200)
    before = node.usage()
    knock(5000)
    # The database's pool opens a connection whenever two threads first need one at once, and keeps it. A leak
    # of even one thread, file or 4 kB page in each connection is far beyond this.
    slack = {"threads": 10, "files": 30, "mib": 15}
    wait_for(lambda: all(used <= before[name] + slack[name] for name, used in node.usage().items()))


def test_a_second_node_on_the_same_folder_is_told_so(node):
    second = node.command("serve")
    message = f"A `pleura serve` or `pleura restore` is using {node.settings.data_dir}; stop it first.\n"
    assert (second.returncode, second.stderr) == (1, message)


def test_the_demo_shows_the_phantoms_effusion_and_where_the_results_are(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    demo = subprocess.run(
        [PLEURA, "demo", "--wait"], input="\n", capture_output=True, text=True, env=environment, timeout=600
    )
    assert (demo.returncode, demo.stderr) == (0, "")
    (results,) = tmp_path.glob("pleura-demo-*/results")
    assert "Pleural effusion" in demo.stdout
    assert str(results) in demo.stdout
    secret = (results.parent / "link").read_text().partition("#")[2].strip()
    assert (secret in demo.stdout, f"pleura link --data-dir {results.parent}" in demo.stdout) == (False, True)
    assert sorted(path.name for path in results.glob("*/*/*")) == ["result.json", "seg.dcm", "sr.dcm", "summary.dcm"]
