import json

import pydicom
import pytest
from pydantic import TypeAdapter
from pynetdicom import AE, evt

from pleura.node.connections import Rejected, Unavailable
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders import sender_for
from pleura.node.settings.peers import Destination
from tests.node.harness import SteppedNode, chest
from tests.node.peers import http_server
from tests.programs import Orthanc

SIGN_IN = {"username": "pleura", "password": "sesame"}


def sender(**settings):
    return sender_for(TypeAdapter(Destination).validate_python(settings), "PLEURA")


@pytest.fixture(scope="module")
def payloads(tmp_path_factory):
    node = SteppedNode(tmp_path_factory.mktemp("node"))
    node.run(chest())
    return [Payload("1.2", "1", path) for path in node.delivered("*.dcm")]


@pytest.fixture(scope="module")
def orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), dicom=True) as orthanc:
        yield orthanc


@pytest.mark.parametrize("kind", ["orthanc", "dicomweb", "dicom"])
def test_each_protocol_stores_the_objects_once_however_often_they_are_sent(orthanc, payloads, kind):
    address = {
        "orthanc": {"url": orthanc.url},
        "dicomweb": {"url": f"{orthanc.url}/dicom-web/"},
        "dicom": {"host": "127.0.0.1", "port": orthanc.dicom_port, "ae_title": "ORTHANC"},
    }
    destination = sender(kind=kind, **address[kind])
    destination.check()
    assert orthanc.datasets() == []
    for payload in payloads * 2:
        destination.send(payload)
    assert sorted(found.Modality for found in orthanc.datasets()) == ["OT", "SEG", "SR"]
    orthanc.request("DELETE", f"/studies/{orthanc.find('Study')[0]['ID']}")


def test_a_wrong_password_can_be_mended_and_is_not_quoted(tmp_path, payloads):
    with Orthanc(tmp_path, plugins=(), AuthenticationEnabled=True, RegisteredUsers={"pleura": "sesame"}) as orthanc:
        sender(kind="orthanc", url=orthanc.url, **SIGN_IN).send(payloads[0])
        with pytest.raises(Unavailable, match="401; check the username") as failure:
            sender(kind="orthanc", url=orthanc.url.replace("//", "//pleura:barley@")).send(payloads[0])
    assert "barley" not in str(failure.value)


def test_a_wrong_url_is_no_delivery(orthanc, payloads):
    with pytest.raises(Unavailable, match="check the URL"):
        sender(kind="orthanc", url=f"{orthanc.url}/wrong").send(payloads[0])


def test_a_proxy_in_the_environment_is_not_used(orthanc, monkeypatch):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{orthanc.dicom_port}")
    sender(kind="orthanc", url=orthanc.url).check()


STORED, FAILED, OTHER_FAILURES = "00081199", "00081198", "0008119A"


def as_json(sequence, uid="UID", reason=None):
    values = {"00081155": uid, "00081197": reason}
    item = {tag: {"Value": [value]} for tag, value in values.items() if value is not None}
    return json.dumps({sequence: {"vr": "SQ", "Value": [item]}})


def as_xml(sequence, tag, value):
    return (
        '<?xml version="1.0"?><NativeDicomModel xmlns="http://dicom.nema.org/PS3.19/models/NativeDICOM">'
        f'<DicomAttribute tag="{sequence}" vr="SQ"><Item number="1"><DicomAttribute tag="{tag}">'
        f'<Value number="1">{value}</Value></DicomAttribute></Item></DicomAttribute></NativeDicomModel>'
    )


STOW_ANSWERS = {
    "listed": (200, as_json(STORED), None),
    "listed with a warning": (202, as_json(STORED), None),
    "listed in an array": (200, f"[{as_json(STORED)}]", None),
    "listed in XML": (200, as_xml(STORED, "00081155", "UID"), None),
    "a duplicate": (409, as_json(FAILED, reason=0x0111), None),
    "a duplicate at Azure": (409, as_json(FAILED, reason=45070), None),
    "half stored at Azure": (409, as_json(FAILED, reason=45071), Unavailable),
    "text": (200, "hello", Unavailable),
    "a web page": (200, "<html><p>Sign in</html>", Unavailable),
    "nothing": (200, "", Unavailable),
    "an empty module": (200, "{}", Unavailable),
    "malformed": (200, json.dumps({STORED: {"Value": 1}}), Unavailable),
    "another object": (200, as_json(STORED, "1.2.3"), Unavailable),
    "out of resources": (202, as_json(FAILED, reason=0xA700), Unavailable),
    "failed in XML": (202, as_xml(FAILED, "00081197", 0xC000), Rejected),
    "failed in an array": (202, f"[{as_json(FAILED, reason=0xC000)}]", Rejected),
    "another failure": (202, as_json(OTHER_FAILURES, None, 0xC000), Rejected),
    "failed with a warning's code": (202, as_json(FAILED, reason=0xB000), Rejected),
    "failed with no reason": (202, as_json(FAILED), Rejected),
    "listed and failed": (202, f"[{as_json(STORED)}, {as_json(FAILED, reason=0xA900)}]", Rejected),
    "a bare conflict": (409, "", Rejected),
}


def test_stow_is_a_delivery_only_if_the_answer_lists_the_object_or_calls_it_a_duplicate(payloads):
    uid, outcomes = pydicom.dcmread(payloads[0].path).SOPInstanceUID, {}
    with http_server(lambda request: request.reply(status, body.replace("UID", uid).encode())) as url:
        for name, (status, body, _) in STOW_ANSWERS.items():  # noqa: B007
            try:
                outcomes[name] = sender(kind="dicomweb", url=url).send(payloads[0])
            except (Rejected, Unavailable) as error:
                outcomes[name] = type(error)
        status, body = 405, "only POST"
        sender(kind="dicomweb", url=url).check()
        status, body = 200, "hello"
        with pytest.raises(Unavailable, match="not DICOMweb"):
            sender(kind="dicomweb", url=url).check()
    assert outcomes == {name: outcome for name, (*_, outcome) in STOW_ANSWERS.items()}


@pytest.fixture
def pacs():
    """Takes only the summary image, and answers with the status that the test sets."""
    entity, status = AE(), [0]
    entity.add_supported_context(pydicom.uid.SecondaryCaptureImageStorage, pydicom.uid.ImplicitVRLittleEndian)
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, lambda _: status[0])])
    yield sender(kind="dicom", host="127.0.0.1", port=server.server_address[1], ae_title="PACS"), status
    server.shutdown()


def test_only_success_a_warning_or_a_duplicate_is_a_delivery(pacs, payloads):
    (destination, status), (seg, _, summary) = pacs, payloads
    for status[0] in (0xB000, 0x0111):
        destination.send(summary)
    with pytest.raises(Rejected, match="leave seg out"):
        destination.check()
    with pytest.raises(Rejected, match="SOP class"):
        destination.send(seg)
    for status[0], failure in {0xA700: Unavailable, 0xA900: Rejected, 0xC001: Rejected}.items():
        with pytest.raises(failure, match=f"{status[0]:04X}"):
            destination.send(summary)


def test_a_uid_cant_lead_out_of_the_folder(tmp_path, payloads):
    sender(kind="folder", path=tmp_path / "out", create=True).send(Payload("../..", "1", payloads[0].path))
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("*.dcm")] == ["out"]


def test_a_folder_that_is_not_there_is_waited_for(tmp_path, payloads):
    with pytest.raises(Unavailable, match="mount it"):
        sender(kind="folder", path=tmp_path / "share").send(payloads[0])
    assert list(tmp_path.iterdir()) == []
