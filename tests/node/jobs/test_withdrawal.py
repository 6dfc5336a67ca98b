import pydicom
import pytest
from sqlalchemy import select

from pleura.node.jobs import actions
from pleura.node.jobs.erasure import erase
from pleura.node.jobs.retention import delete_expired
from pleura.node.jobs.withdrawal import withdraw
from pleura.node.search import course
from pleura.node.search.queries import Filters, find_jobs
from pleura.node.storage.tables import Delivery, Job
from tests.node.harness import HALF, SteppedNode, chest

ANN = {"PatientName": "Ames^Ann", "PatientID": "A-1"}
BOB = {"PatientName": "Bell^Bob", "PatientID": "B-2"}


def take_back(node, job_id, reason="Wrong\nside"):
    node.ask(lambda session, job, actor: withdraw(session, job, reason, actor), job_id)


def changed(images, **attributes):
    for image in images:
        for keyword, value in attributes.items():
            setattr(image, keyword, value)
    return images


def history(node, job_id):
    with node.database.read() as session:
        return [visit.job_id for visit in course.history(session, session.get(Job, job_id))]


def test_a_withdrawn_result_stops_being_sent_and_a_webhook_is_told_why(tmp_path):
    node = SteppedNode(tmp_path, destinations={"hook": {"kind": "webhook", "url": "http://127.0.0.1:1/"}})
    node.send(chest())
    node.analyse()
    node.publish(4)
    with pytest.raises(actions.Declined, match="Give the reason"):
        take_back(node, 1, " \t")
    take_back(node, 1)
    (job,) = node.jobs()
    assert (job["state"], job["withdrawal_reason"], history(node, 1)) == ("withdrawn", "Wrong side", [])
    assert {each["state"] for each in job["deliveries"] if each["destination"] != "hook"} == {"cancelled"}
    (notice,) = node.database.column(select(Delivery.notice).filter_by(item="withdrawn"))
    assert (notice["job"], notice["state"], notice["reason"]) == (1, "withdrawn", "Wrong side")
    with pytest.raises(actions.Declined, match="withdrawn already"):
        take_back(node, 1)
    with pytest.raises(actions.Declined, match="no longer sent"):
        node.ask(lambda session, job, actor: actions.send(session, job, ["default folder"], actor), 1)


def test_a_result_that_was_compared_with_a_withdrawn_or_erased_one_says_so(node):
    node.run(chest(130.0, StudyDate="20240101", **ANN))
    assert node.run(chest(StudyDate="20240301", **ANN))[1]["result"]["prior_job"] == 1
    take_back(node, 1)
    later = node.jobs()[1]
    assert (later["result"]["prior_job"], "since been withdrawn" in later["comparison_note"]) == (None, True)
    with node.database.read() as session:
        assert [job.id for job in find_jobs(session, filters=Filters(fluid="small"))] == [2]
    assert "".join(actions.export_csv(node.database, "", Filters(), "tester")).count("Ames") == 1
    erase(node.settings, node.database, node.spool, 1, "study", "tester")
    assert "since been erased" in node.jobs()[0]["comparison_note"]


def test_only_a_request_made_after_the_withdrawal_gives_a_new_result(node):
    images = chest()
    node.run(images)
    node.ask(actions.run_again, 1)
    node.segmenter.meanwhile = lambda: take_back(node, 1)
    node.run()
    node.segmenter.meanwhile = lambda: None
    assert [job["state"] for job in node.run(images)] == ["withdrawn", "passed_over"]
    node.ask(actions.run_again, 1)
    assert [(job["state"], job["replaces"]) for job in node.run()] == [("withdrawn", None), ("done", 1)]
    assert "replaces 9002" in pydicom.dcmread(node.delivered()[1]).SeriesDescription


def test_a_study_that_comes_again_under_another_identity_is_withdrawn_from_the_first(tmp_path):
    node = SteppedNode(tmp_path, spool={"keep_images_hours": 0})
    images = chest(130.0, StudyDate="20240101", **ANN)
    node.run(images)
    delete_expired(node.database, node.spool, node.settings)
    first, second = node.run(changed(images, PatientName="Ames^Anne"))
    assert (first["state"], second["state"]) == ("withdrawn", "done")
    assert first["reason"] == "The same images came again under another patient ID or name, as job 2."
    later = node.run(chest(StudyDate="20240301", **ANN))[2]
    assert (later["result"]["prior_study_date"], history(node, 3)) == (None, [3])
    # A PACS that repeats the old copy does not undo the correction.
    assert [job["state"] for job in node.run(changed(images, **ANN))] == ["withdrawn", "done", "done"]


def test_the_first_identity_gets_no_result_if_the_correction_is_already_there(node):
    images = chest(**ANN)
    node.send(images)
    assert [job["state"] for job in node.run(changed(images, **BOB))] == ["passed_over", "done"]
    assert len(node.delivered()) == 1


def test_the_first_is_withdrawn_even_if_the_right_patient_gets_no_result(node):
    images = chest(**ANN)
    node.run(images)
    assert [job["state"] for job in node.run(changed(images, PatientAge="005Y", **BOB))] == ["withdrawn", "refused"]


def test_two_patients_who_share_every_uid_and_some_slices_both_keep_their_results(node):
    anns, bobs = chest(**ANN), chest(**BOB)
    for ann, bob, other in zip(anns, bobs, chest(130.0), strict=True):
        for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID"):
            setattr(bob, keyword, ann.get(keyword))
        if bob.InstanceNumber == HALF:
            bob.PixelData = other.PixelData
    node.send(anns[:1])  # So far, all that Ann has is also Bob's.
    node.send(bobs)
    node.analyse()
    assert [job["state"] for job in node.run(anns, quiet_s=60)] == ["done", "done"]


def test_an_anonymised_copy_that_keeps_the_uids_withdraws_nothing(node):
    images = chest(**ANN)
    node.run(images)
    node.run(changed(images, PatientID="ANON7"))
    assert [job["state"] for job in node.run(changed(images, PatientIdentityRemoved="YES", **BOB))] == ["done"] * 3
