from io import BytesIO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_LZMA, ZipFile

import pytest

from pleura.node.series import limits
from tests.node.harness import chest, encoded


def zipped(files, method=ZIP_DEFLATED):
    with ZipFile(content := BytesIO(), "w", method) as archive:
        for name, file in files.items():
            archive.writestr(name, encoded(file))
    return content.getvalue()


def test_a_zip_is_durable_when_answered_and_ends_in_a_result(serve):
    node, images = serve(), chest()
    rest = {"notes.txt": b"hello", "more.zip": zipped({"a": images[0]})}
    answer = node.post("/api/uploads", data=zipped({f"../CT/{n}": image for n, image in enumerate(images)} | rest))
    skipped = {"not DICOM": 1, "a zip inside a zip": 1}
    assert answer.json() == {"taken": len(images), "skipped": skipped, "studies": [images[0].StudyInstanceUID]}
    assert [arrival.path.read_bytes() for arrival in node.spool.arrivals()] == list(map(encoded, images))
    assert [(job["state"], job["sender"]) for job in node.run()] == [("done", "anonymous@127.0.0.1")]
    again = node.post("/api/uploads", data=node.delivered()[0].read_bytes()).json()
    assert again["skipped"] == {"a result of pleura's own": 1}
    edited = node.delivered()[0].read_bytes()[:-1] + b"\x01"
    assert node.post("/api/uploads", data=edited).json()["taken"] == 1


def test_a_damaged_image_is_taken_so_that_its_job_tells_of_it(serve):
    node = serve()
    assert node.post("/api/uploads", data=encoded(chest()[0])[:150]).json()["taken"] == 1
    assert "damaged" in node.run()[0]["reason"]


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
