import gzip
import shutil
from zipfile import ZIP_BZIP2, ZIP_LZMA

import nibabel
import nrrd
import numpy as np
import pytest
from PIL import Image

from pleura.node.series import limits
from pleura.node.web import left_out
from tests.node.harness import chest, encoded, zipped


def test_a_zip_is_durable_when_answered_and_ends_in_a_result(serve):
    node, images = serve(), chest()
    rest = {"notes.txt": b"hello", "more.zip": zipped({"a": images[0]})}
    answer = node.post("/api/uploads", data=zipped({f"../CT/{n}": image for n, image in enumerate(images)} | rest))
    skipped = {"not DICOM": 1, "a zip inside a zip": 1}
    left_out = answer.json()["left_out"]
    assert [each["files"] for each in left_out] == [["notes.txt"], ["more.zip"]]
    studies = [images[0].StudyInstanceUID]
    assert answer.json() == {"taken": len(images), "skipped": skipped, "left_out": left_out, "studies": studies}
    assert [arrival.path.read_bytes() for arrival in node.spool.arrivals()] == list(map(encoded, images))
    assert [(job["state"], job["sender"]) for job in node.run()] == [("done", "anonymous@127.0.0.1")]
    again = node.post("/api/uploads", data=node.delivered()[0].read_bytes()).json()
    assert again["skipped"] == {"a result of pleura's own": 1}
    edited = node.delivered()[0].read_bytes()[:-1] + b"\x01"
    assert node.post("/api/uploads", data=edited).json()["taken"] == 1


@pytest.mark.filterwarnings("ignore::UserWarning:pydicom")
def test_a_slice_is_left_out_if_it_is_cut_in_its_header_and_has_a_job_if_it_is_cut_in_its_pixels(serve, tmp_path):
    image = chest()[0]
    whole, path = encoded(image), tmp_path / "cut"
    for length in range(132, len(whole) - len(image.PixelData), 7):
        path.write_bytes(whole[:length])
        assert left_out.header_or_cause(path) == left_out.DAMAGED, length
    node = serve()
    assert node.post("/api/uploads", data=whole[:-100]).json()["taken"] == 1
    (job,) = node.run(quiet_s=600)
    assert (job["state"], job["patient_name"]) == ("refused", image.PatientName)


def test_a_file_that_is_left_out_is_known_by_its_content(tmp_path):
    (folder := tmp_path / "files").mkdir()
    voxels, picture = np.zeros((4, 4, 4), np.int16), Image.new("L", (8, 8))
    nibabel.Nifti1Image(voxels, np.eye(4)).to_filename(folder / "1.nii.gz")
    nibabel.Nifti2Image(voxels, np.eye(4)).to_filename(folder / "2.nii")
    nrrd.write(str(folder / "3.nrrd"), voxels)
    for name in ("4.pdf", "5.jpg", "6.png", "7.tif"):
        picture.save(folder / name)
    reasons = [left_out.VOLUME.reason] * 3 + ["a PDF"] + ["a picture"] * 3
    assert [left_out.header_or_cause(path).reason for path in sorted(folder.iterdir())] == reasons
    for kind in ("tar", "gztar", "bztar", "xztar"):
        archive = tmp_path / shutil.make_archive(str(tmp_path / "archive"), kind, folder)
        assert left_out.header_or_cause(archive) == left_out.ARCHIVE
    others = {b"": left_out.EMPTY, gzip.compress(b"a")[:3] + b"\xff" * 9: left_out.ARCHIVE, b"PK": left_out.INNER_ZIP}
    for content, cause in others.items():
        (tmp_path / "other").write_bytes(content)
        assert left_out.header_or_cause(tmp_path / "other") == cause


def test_an_upload_is_a_duplicate_only_if_none_of_its_files_was_new(serve):
    node, images = serve(), chest()[:2]
    for upload_id, files, is_duplicate in (("a", images[:1], False), ("b", images[::-1], False), ("c", images, True)):
        for image in files:
            assert node.post(f"/api/uploads?upload={upload_id}", data=encoded(image)).ok
            node.send([])
        assert [job["id"] for job in node.get(f"/api/jobs?upload={upload_id}").json()["jobs"]] == [1]
        assert ("It was a duplicate" in node.get(f"/?upload={upload_id}").text) == is_duplicate
    assert node.post("/api/uploads?upload=../a", data=encoded(images[0])).status_code == 422


def test_a_file_in_a_form_is_not_acknowledged(serve):
    assert serve().post("/api/uploads", files={"file": encoded(chest()[0])}).status_code == 415


def test_of_a_damaged_zip_nothing_is_taken(serve):
    node, whole = serve(), zipped({str(number): image for number, image in enumerate(chest()[:3])})
    for damaged in (whole[:-100], whole[:-1000] + bytes(8) + whole[-992:]):
        answer = node.post("/api/uploads", data=damaged)
        assert (answer.status_code, "damaged" in answer.text, node.spool.arrivals()) == (400, True, [])


def test_a_zip_that_could_not_be_unpacked_in_bounded_memory_is_refused(serve):
    node = serve()
    for method in (ZIP_BZIP2, ZIP_LZMA):
        answer = node.post("/api/uploads", data=zipped({"a": chest()[0]}, method))
        assert (answer.status_code, "unusual method" in answer.text, node.spool.arrivals()) == (400, True, [])


@pytest.mark.parametrize(("spool", "status"), [({"max_object_mb": 0.005}, 413), ({"min_free_gb": 1e9}, 503)])
def test_an_upload_keeps_to_the_limits_of_the_spool(serve, spool, status):
    node, image = serve(spool=spool), encoded(chest()[0])
    for body in (image, iter([image]), zipped({"a": image + bytes(6000)}), zipped({"a": bytes(6000)})):
        assert node.post("/api/uploads", data=body).status_code == status
    assert node.spool.arrivals() == list((node.spool.root / "drafts").iterdir()) == []


def test_a_zip_with_too_much_content_or_too_long_an_index_is_not_unpacked(serve, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ZIP_BYTES", 1000)
    monkeypatch.setattr(limits, "MAX_ZIP_FILES", 100)
    node = serve()
    for files in ({"a": chest()[0]}, {"a" * 30_000: b""}):
        assert (node.post("/api/uploads", data=zipped(files)).status_code, node.spool.arrivals()) == (413, [])
