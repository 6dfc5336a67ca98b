import subprocess
from xml.etree.ElementTree import fromstring

import pytest
from pydantic import ValidationError
from sqlalchemy import select, update

from pleura.node.audit.messages import audit_message
from pleura.node.jobs import actions, review
from pleura.node.jobs.retention import delete_expired
from pleura.node.storage.tables import Delivery, Event, Study, now
from tests.node.harness import SteppedNode, chest, encoded
from tests.node.jobs.test_withdrawal import take_back
from tests.programs import Orthanc, program

PATIENT = {"PatientName": "Wałęsa^Zoë", "PatientID": "P 1", "AccessionNumber": "A1"}


@pytest.fixture(scope="module")
def running_orthanc(tmp_path_factory):
    with Orthanc(tmp_path_factory.mktemp("orthanc"), dicom=True) as orthanc:
        yield orthanc


@pytest.fixture
def orthanc(running_orthanc):
    yield running_orthanc
    for study in running_orthanc.find("Study"):
        running_orthanc.request("DELETE", f"/studies/{study['ID']}")


def node_with(folder, orthanc, kind, **options):
    address = {
        "orthanc": {"url": orthanc.url},
        "dicomweb": {"url": f"{orthanc.url}/dicom-web"},
        "dicom": {"host": "127.0.0.1", "port": orthanc.dicom_port, "ae_title": "ORTHANC"},
    }
    pacs = {"kind": kind, **address[kind], **options}
    return SteppedNode(folder, destinations={"pacs": pacs}, spool={"keep_images_hours": 0})


def uids(job):
    return {each["sop_instance_uid"] for each in job["result"]["objects"].values()}


def stored(orthanc):
    return {each["MainDicomTags"]["SOPInstanceUID"] for each in orthanc.find("Instance")}


def rejected(note):
    (study,) = note.CurrentRequestedProcedureEvidenceSequence
    return {
        (series.SeriesInstanceUID, each.ReferencedSOPClassUID, each.ReferencedSOPInstanceUID)
        for series in study.ReferencedSeriesSequence
        for each in series.ReferencedSOPSequence
    }


@pytest.mark.parametrize("kind", ["dicomweb", "dicom"])
def test_a_withdrawal_sends_one_valid_note_for_what_was_sent_after_the_files_are_gone(tmp_path, orthanc, kind):
    objects = ["sr", "outlines" if kind == "dicom" else "seg"]
    node = node_with(tmp_path, orthanc, kind, take_back="rejection_note", objects=objects, plain_sr=True)
    node.run(chest(**PATIENT))
    sent = orthanc.datasets()
    delete_expired(node.database, node.spool, node.settings)
    take_back(node, 1)
    node.deliver()
    with node.database.write() as session:  # As after a crash between sending and recording.
        session.execute(update(Delivery).filter_by(item="rejection_note").values(state="pending"))
    node.deliver()

    (note,) = orthanc.datasets(Modality="KO")
    assert rejected(note) == {(each.SeriesInstanceUID, each.SOPClassUID, each.SOPInstanceUID) for each in sent}
    assert note.ConceptNameCodeSequence[0].CodeValue == "113037"
    assert ({key: note.get(key) for key in PATIENT}, len(orthanc.find("Study"))) == (PATIENT, 1)
    note.save_as(path := tmp_path / "note.dcm")
    assert "Error" not in subprocess.run([program("dciodvfy"), path], capture_output=True, text=True).stderr
    assert [job["state"] for job in node.run([path.read_bytes()])] == ["withdrawn"]  # A PACS may route it back.


def test_a_replaced_result_is_rejected_only_once_the_destination_has_the_new_one(tmp_path, orthanc):
    node = node_with(tmp_path, orthanc, "orthanc", take_back="rejection_note", wait_for_acceptance=True)

    def accept(job_id):
        node.ask(lambda session, job, actor: review.accept(session, job, None, actor), job_id)
        node.deliver()

    node.run(chest())
    accept(1)
    for _ in range(2):  # The second result is replaced before the destination gets it.
        node.ask(actions.run_again, 1)
        first, *_, third = node.run()
    assert stored(orthanc) == uids(first)
    accept(3)
    (note,) = orthanc.datasets(Modality="KO")
    assert ({uid for *_, uid in rejected(note)}, note.ConceptNameCodeSequence[0].CodeValue) == (uids(first), "113001")
    assert stored(orthanc) == uids(first) | uids(third) | {note.SOPInstanceUID}


def test_orthanc_loses_only_pleuras_old_objects_even_after_an_outage(tmp_path, orthanc):
    node, images = node_with(tmp_path, orthanc, "orthanc", take_back="deletion"), chest()
    (first,) = node.run(images)
    images[1].SOPInstanceUID = min(uids(first))  # Someone else's object, under a UID of the result's.
    for image in images[:2]:
        orthanc.request("POST", "/instances", data=encoded(image))
    others = {image.SOPInstanceUID for image in images[:2]}
    node.ask(actions.run_again, 1)
    second = node.run()[1]
    assert stored(orthanc) == others | uids(second)

    orthanc.stop()
    delete_expired(node.database, node.spool, node.settings)
    take_back(node, 2)
    node.deliver()
    assert "can't be reached" in node.jobs()[1]["deliveries"][-1]["error"]
    orthanc.start()
    with node.database.write() as session:
        session.execute(update(Delivery).values(due_at=now()))
    node_with(tmp_path, orthanc, "orthanc", take_back="deletion").deliver()
    assert [each.Modality for each in orthanc.datasets()] == ["CT", "CT"]
    assert node.states() == ["done", "withdrawn"]
    deletion = node.database.column(select(Event).order_by(Event.id))[-1]
    what = fromstring(audit_message(deletion, Study(uid="1.2", patient_id="P"), "here"))[0]
    assert (what.get("EventActionCode"), what[0].get("csd-code")) == ("D", "110103")


def test_nothing_is_taken_back_unless_the_destination_opts_in(tmp_path, orthanc):
    node = node_with(tmp_path, orthanc, "orthanc")
    (job,) = node.run(chest())
    take_back(node, 1)
    node.deliver()
    assert stored(orthanc) == uids(job)
    with pytest.raises(ValidationError, match="take_back"):
        node_with(tmp_path, orthanc, "dicom", take_back="deletion")
