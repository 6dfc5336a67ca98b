import json
from datetime import timedelta

import pytest
from sqlalchemy import select

from pleura.node.health import report
from pleura.node.jobs import actions, fetching
from pleura.node.jobs.deliveries import activate_destinations
from pleura.node.jobs.retention import delete_expired
from pleura.node.storage.tables import Delivery, Fetch, Job, now
from tests.node.harness import SteppedNode, chest, same_study
from tests.node.peers import http_server
from tests.programs import Orthanc

NO_SEG = """
function ReceivedInstanceFilter(dicom, origin)
  return dicom.Modality ~= 'SEG'
end
"""


def state(job):
    return {(one["destination"], one["item"]): one["state"] for one in job["deliveries"]}


def test_delivery_backs_off_and_goes_on_after_a_restart_holding_up_no_other_destination(tmp_path):
    orthanc = Orthanc(tmp_path / "orthanc", plugins=())
    destinations = {
        "pacs": {"kind": "orthanc", "url": orthanc.url, "objects": ["seg"]},
        "share": {"kind": "folder", "path": tmp_path, "objects": ["json"]},
    }
    node = SteppedNode(tmp_path, destinations=destinations)
    (job,) = node.run(chest())
    assert state(job) == {("pacs", "seg"): "pending", ("share", "json"): "done"}
    assert (job["state"], "Connection refused" in job["reason"]) == ("delivering", True)
    for _ in range(20):
        node.make_due()
        before = now()
        node.deliver()
    (due_at,) = node.database.column(select(Delivery.due_at).filter_by(destination="pacs"))
    assert before + timedelta(seconds=60) <= due_at <= now() + timedelta(seconds=60)

    with orthanc:
        restarted = SteppedNode(tmp_path, destinations=destinations)
        restarted.make_due()
        assert restarted.run()[0]["state"] == "done"
        assert [found.Modality for found in orthanc.datasets()] == ["SEG"]


def test_a_lasting_rejection_is_shown_holds_up_nothing_and_can_be_retried_after_the_images_are_gone(tmp_path):
    (tmp_path / "filter.lua").write_text(NO_SEG)
    orthanc = Orthanc(tmp_path / "orthanc", plugins=(), LuaScripts=[str(tmp_path / "filter.lua")])
    node = SteppedNode(
        tmp_path, destinations={"pacs": {"kind": "orthanc", "url": orthanc.url}}, spool={"keep_images_hours": 0}
    )
    with orthanc:
        (job,) = node.run(chest())
    assert (job["state"], list(state(job).values())) == ("undelivered", ["rejected", "done", "done"])
    assert job["reason"].startswith("seg to pacs: ")

    delete_expired(node.database, node.spool, node.settings)
    (tmp_path / "filter.lua").write_text("")
    node.ask(actions.retry, job["id"])
    with orthanc:
        assert (node.run()[0]["state"], len(orthanc.datasets())) == ("done", 3)


@pytest.fixture
def hooked(tmp_path):
    """A node with a webhook, and the list of what that was told."""
    notices = []

    def take(request):
        notices.append(json.loads(request.body))
        request.reply(204)

    with http_server(take) as url:
        yield SteppedNode(tmp_path, destinations={"ward": {"kind": "webhook", "url": url}}), notices


def test_a_webhook_hears_of_a_large_effusion_and_of_the_end_but_not_the_patients_name(hooked):
    node, notices = hooked
    node.run(chest(left_fluid_mm=130.0, AccessionNumber="A1"))
    assert [(notice["event"], notice["accession"]) for notice in notices] == [
        ("large_effusion", "A1"),
        ("alert", "A1"),
        ("finished", "A1"),
    ]
    assert "PHANTOM" not in json.dumps(notices).upper()


def test_a_replacement_raises_no_second_alert(hooked):
    node, notices = hooked
    node.run(chest(left_fluid_mm=130.0))
    node.ask(actions.run_again, 1)
    node.run()
    assert [notice["event"] for notice in notices] == ["large_effusion", "alert", "finished", "finished"]


def test_an_old_or_fetched_study_raises_no_alert(hooked):
    node, notices = hooked
    node.run(chest(left_fluid_mm=130.0, StudyDate="20200101"))
    study = same_study()
    with node.database.write() as session:
        session.add(Fetch(archive="pacs", study_uid=study["StudyInstanceUID"], attempts=1, state="done"))
    node.send(chest(left_fluid_mm=130.0, **study))
    fetching.close(node.database, fetching.retrieved(node.database))
    node.run()
    assert [(notice["event"], notice["result"]["left"]["effusion_size"]) for notice in notices] == [
        ("finished", "large")
    ] * 2


def test_a_webhook_hears_of_a_failure(hooked, tmp_path):
    node, notices = hooked
    SteppedNode(tmp_path, destinations={"old": {"kind": "folder", "path": tmp_path / "old"}}).run(chest())
    activate_destinations(node.settings, node.database)
    node.deliver()
    assert [(notice["event"], notice["state"]) for notice in notices] == [("failed", "undelivered")]


def test_sending_a_result_again_repeats_neither_its_notice_nor_its_time(hooked):
    node, notices = hooked
    node.run(chest())
    finished = node.database.column(select(Job.finished_at))
    node.ask(lambda session, job, actor: actions.send(session, job, ["default folder"], actor, resend=True), 1)
    assert node.states() == ["delivering"]
    node.deliver()
    assert (node.states(), node.database.column(select(Job.finished_at)), len(notices)) == (["done"], finished, 1)


def test_a_rejected_notice_is_logged_and_shown_with_its_job_and_reason_until_a_retry(tmp_path, caplog):
    statuses = [422, 204]
    with http_server(lambda request: request.reply(statuses.pop(0))) as url:
        node = SteppedNode(tmp_path, destinations={"ward": {"kind": "webhook", "url": f"{url}/sesame"}})

        def rejections():
            with node.database.read() as session:
                return report.examine(session, node.settings, node.spool, [])["destinations"][-1]["rejections"]

        assert node.run(chest())[0]["state"] == "done"
        reason = f"{url.removeprefix('http://')} answered HTTP 422"
        assert rejections() == [{"job": 1, "item": "finished", "error": reason}]
        assert f"Job 1: finished notice to ward was rejected: {reason}" in caplog.text
        assert "sesame" not in caplog.text
        node.ask(actions.retry, 1)
        node.deliver()
    assert (rejections(), statuses, node.states()) == ([], [], ["done"])


def test_a_series_that_was_refused_halfway_may_have_arrived_and_a_refused_file_has_not(tmp_path):
    statuses = [200, 401, 401]
    with http_server(lambda request: request.reply(statuses.pop(0), b'{"Status": "Success"}')) as url:
        pacs = {"kind": "orthanc", "url": url, "objects": ["outlines", "seg"]}
        node = SteppedNode(tmp_path, destinations={"pacs": pacs})
        node.run(chest())
        node.deliver()
    assert (statuses, node.database.column(select(Delivery.item).filter_by(may_have_arrived=True))) == (
        [],
        ["outlines"],
    )
