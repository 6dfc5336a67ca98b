import threading
from contextlib import contextmanager

import pytest
from pydicom import Dataset
from pynetdicom import AE, AllStoragePresentationContexts, build_role, evt
from sqlalchemy import select, update

from pleura.node.connections import STORAGE_COMMITMENT, Rejected
from pleura.node.delivery import commitment
from pleura.node.delivery.senders import sender_for
from pleura.node.storage.tables import Delivery, now
from tests.node.harness import SteppedNode, chest, listening
from tests.programs import Orthanc, free_port, wait_for


def node_for(folder, port, node_port=None):
    pacs = {"kind": "dicom", "host": "127.0.0.1", "port": port, "ae_title": "ORTHANC", "storage_commitment": True}
    return SteppedNode(folder, destinations={"pacs": pacs}, dicom={"port": node_port or free_port()})


def taking_reports(node):
    return listening(node.settings, node.spool, commitment.report_handler(node.settings, node.database))


def deliver_again(node):
    with node.database.write() as session:
        session.execute(update(Delivery).values(due_at=now()))
    node.deliver()
    return node.jobs()[0]


@pytest.fixture(autouse=True)
def _no_waiting_for_a_report(monkeypatch):
    monkeypatch.setattr(commitment, "SAME_ASSOCIATION_S", 0)


def test_done_means_that_orthanc_has_committed_even_what_it_lost_while_the_node_was_down(tmp_path):
    port = free_port()
    known = {"pleura": ["PLEURA", "127.0.0.1", port]}
    with Orthanc(tmp_path / "orthanc", dicom=True, plugins=(), DicomModalities=known) as orthanc:
        node = node_for(tmp_path, orthanc.dicom_port, port)
        sender_for(node.settings.destinations["pacs"], "PLEURA").check()
        (job,) = node.run(chest())
        assert (job["state"], job["reason"], len(orthanc.find("Instance"))) == ("delivering", "", 3)
        assert "not yet reported on its commitment" in deliver_again(node)["reason"]
        wait_for(lambda: all(each["State"] == "Failure" for each in orthanc.request("GET", "/jobs?expand").json()))

        orthanc.request("DELETE", f"/instances/{orthanc.find('Instance', Modality='SEG')[0]['ID']}")
        node = node_for(tmp_path, orthanc.dicom_port, port)
        with taking_reports(node):
            deliver_again(node)
            wait_for(lambda: any("did not commit it (0112)" in each["detail"] for each in node.jobs()[0]["timeline"]))
            wait_for(lambda: deliver_again(node)["state"] == "done")
        assert len(orthanc.find("Instance")) == 3


@contextmanager
def archive(on_request=None, on_answered=lambda event: None):
    """Yields the port of an archive that stores anything, and offers Storage Commitment if `on_request` is given."""
    entity = AE()
    entity.supported_contexts = AllStoragePresentationContexts
    handlers = [(evt.EVT_C_STORE, lambda _: 0), (evt.EVT_PDU_SENT, on_answered)]
    if on_request:
        entity.add_supported_context(STORAGE_COMMITMENT)
        handlers.append((evt.EVT_N_ACTION, lambda event: on_request(event.action_information) or (0, None)))
    server = entity.start_server(("127.0.0.1", 0), block=False, evt_handlers=handlers)
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()


def send_report(association, report):
    return association.send_n_event_report(report, 1, STORAGE_COMMITMENT, commitment.WELL_KNOWN_INSTANCE)[0].Status


def test_a_report_may_come_on_the_association_of_the_request(tmp_path, monkeypatch):
    monkeypatch.setattr(commitment, "SAME_ASSOCIATION_S", 30)
    requests = []

    def report(event):
        if requests:
            threading.Thread(target=send_report, args=(event.assoc, requests.pop())).start()

    with archive(requests.append, report) as port:
        assert node_for(tmp_path, port).run(chest())[0]["state"] == "done"


def test_only_a_report_on_one_of_the_requests_counts_and_a_late_one_does(tmp_path):
    requests = []
    with archive(requests.append) as port, taking_reports(node := node_for(tmp_path, port)):
        node.run(chest())
        deliver_again(node)
        report, second = requests
        assert report.TransactionUID != second.TransactionUID
        entity, role = AE(), build_role(STORAGE_COMMITMENT, scp_role=True)
        entity.add_requested_context(STORAGE_COMMITMENT)
        association = entity.associate("127.0.0.1", node.settings.dicom.port, ext_neg=[role])
        assert association.accepted_contexts[0].as_scp

        second.TransactionUID, malformed = "2.25.1.1", Dataset()
        malformed.ReferencedSOPSequence = second.ReferencedSOPSequence
        assert [send_report(association, each) for each in (second, malformed)] == [0, 0x0110]
        assert set(node.database.column(select(Delivery.state))) == {"pending"}
        report.FailedSOPSequence = [report.ReferencedSOPSequence.pop(0)]
        report.FailedSOPSequence[0].FailureReason = 0x0122
        assert send_report(association, report) == 0
        association.release()
    (job,) = node.jobs()
    assert (job["state"], job["reason"]) == ("undelivered", "seg to pacs: it can't commit this SOP class (0122).")


def test_an_archive_without_the_service_fails_its_check_and_its_jobs_are_not_done(tmp_path):
    with archive() as port:
        node = node_for(tmp_path, port)
        with pytest.raises(Rejected, match="does not offer Storage Commitment"):
            sender_for(node.settings.destinations["pacs"], "PLEURA").check()
        assert node.run(chest())[0]["state"] == "undelivered"
