"""The series of outlines, and the report's two classes, on their way from the node to each kind of PACS."""

from contextlib import contextmanager
from io import BytesIO

import pydicom
import pytest
from pydicom.uid import Comprehensive3DSRStorage, ComprehensiveSRStorage, SecondaryCaptureImageStorage
from pynetdicom import AE, evt

from pleura.node.delivery.senders import sender_for
from pleura.node.jobs import actions
from tests.node.delivery.test_senders import FAILED, STORED, as_json
from tests.node.harness import SteppedNode, chest
from tests.node.peers import http_server
from tests.node.results.sources import validator_errors
from tests.programs import Orthanc


@contextmanager
def pacs(*sop_classes):
    """Yield the settings of a PACS that takes only these classes, and each object that it gets with its association."""
    received = []

    def store(event):
        received.append((event.assoc, event.dataset, event.encoded_dataset()))
        return 0

    entity = AE("PACS")
    for sop_class in sop_classes:
        entity.add_supported_context(sop_class)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    try:
        yield {"kind": "dicom", "host": "127.0.0.1", "port": server.server_address[1], "ae_title": "PACS"}, received
    finally:
        server.shutdown()


def test_the_outlines_go_whole_to_those_that_list_them_and_are_no_new_study_to_the_node(tmp_path):
    with Orthanc(tmp_path / "orthanc") as orthanc, pacs(SecondaryCaptureImageStorage) as (address, received):
        outlines = {"objects": ["outlines"]}
        destinations = {
            "rest": {"kind": "orthanc", "url": orthanc.url} | outlines,
            "stow": {"kind": "dicomweb", "url": f"{orthanc.url}/dicom-web"} | outlines,
            "pacs": address | outlines,
            "share": {"kind": "folder", "path": tmp_path / "share", "create": True} | outlines,
            "usual": {"kind": "folder", "path": tmp_path / "usual", "create": True},
        }
        node = SteppedNode(tmp_path / "node", destinations=destinations)
        (job,) = node.run(chest())
        assert job["state"] == "done"
        uids = job["result"]["objects"]["outlines"]["sop_instance_uids"]
        assert len(uids) > 15
        assert len(orthanc.find("Instance")) == len(uids)
    assert [dataset.SOPInstanceUID for _, dataset, _ in received] == uids
    assert len({association for association, *_ in received}) == 1
    files = sorted((tmp_path / "share").glob("*/*/outlines/*.dcm"))
    assert [pydicom.dcmread(each).SOPInstanceUID for each in files] == uids
    assert {each.name for each in tmp_path.glob("usual/*/*/*")} == {"seg.dcm", "sr.dcm", "summary.dcm", "result.json"}
    assert len(node.run(each.read_bytes() for each in files)) == 1


def test_a_series_that_lacks_an_image_is_not_delivered(tmp_path):
    node = SteppedNode(tmp_path, destinations={"share": {"kind": "folder", "path": tmp_path, "objects": ["outlines"]}})
    node.send(chest())
    node.analyse()
    next(node.spool.root.rglob("outlines/003.dcm")).unlink()
    (job,) = node.run()
    assert (job["state"], "outlines is damaged or missing" in job["reason"]) == ("undelivered", True)


def test_no_outlines_are_made_unless_listed_and_none_are_owed_of_a_result_without_them(tmp_path):
    node = SteppedNode(tmp_path)
    node.send(chest())
    node.analyse()
    assert not list(node.spool.root.rglob("outlines"))
    share = {"kind": "folder", "path": tmp_path, "objects": ["outlines", "sr"]}
    (job,) = SteppedNode(tmp_path, destinations={"share": share}).run()
    assert (job["state"], [each["item"] for each in job["deliveries"]]) == ("done", ["sr"])


@pytest.mark.parametrize(
    ("taken", "plain_sr", "expected"),
    [
        ([Comprehensive3DSRStorage, ComprehensiveSRStorage], False, Comprehensive3DSRStorage),
        ([Comprehensive3DSRStorage, ComprehensiveSRStorage], True, ComprehensiveSRStorage),
        ([ComprehensiveSRStorage], False, ComprehensiveSRStorage),
    ],
)
def test_a_pacs_gets_the_report_in_a_class_that_it_takes(tmp_path, taken, plain_sr, expected):
    with pacs(*taken) as (address, received):
        node = SteppedNode(tmp_path, destinations={"pacs": address | {"objects": ["sr"], "plain_sr": plain_sr}})
        sender_for(node.settings.effective_destinations["pacs"], "PLEURA").check()
        node.run(chest())
        node.ask(actions.run_again, 1)
        jobs = node.run()
    assert [each["state"] for each in jobs] == ["done", "done"]
    (_, first, _), (_, second, encoded) = received
    assert [each.SOPInstanceUID for each in (first, second)] == [
        each["result"]["objects"]["sr"]["sop_instance_uid"] for each in jobs
    ]
    predecessor = second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    assert {first.SOPClassUID, second.SOPClassUID, predecessor.ReferencedSOPClassUID} == {expected}
    (tmp_path / "received.dcm").write_bytes(encoded)
    assert not validator_errors(tmp_path / "received.dcm")


def test_a_dicomweb_server_that_lacks_the_newer_class_gets_the_older(tmp_path):
    offered = []

    def store(request):
        report = pydicom.dcmread(BytesIO(request.body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--")[0]))
        offered.append(report.SOPClassUID)
        if report.SOPClassUID == ComprehensiveSRStorage:
            request.reply(200, as_json(STORED, report.SOPInstanceUID).encode())
        else:
            request.reply(409, as_json(FAILED, report.SOPInstanceUID, reason=0x0122).encode())

    with http_server(store) as url:
        node = SteppedNode(tmp_path, destinations={"pacs": {"kind": "dicomweb", "url": url, "objects": ["sr"]}})
        node.run(chest())
    assert (node.states(), offered) == (["done"], [Comprehensive3DSRStorage, ComprehensiveSRStorage])
