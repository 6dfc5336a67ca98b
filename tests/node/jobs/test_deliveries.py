"""What a job owes its destinations when the settings change, when it is replaced, and when a user asks."""

import subprocess
from contextlib import contextmanager

import pydicom
import pytest
from sqlalchemy import update
from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.delivery.senders.folder import FolderSender
from pleura.node.delivery.worker import DeliveryWorker
from pleura.node.jobs import actions
from pleura.node.jobs.retention import delete_expired
from pleura.node.storage.tables import Job
from tests.node.harness import SteppedNode, chest
from tests.programs import free_port, listens, program, wait_for

SUMMARY_ONLY = """
[[TransferSyntaxes]]
[Plain]
TransferSyntax1 = LittleEndianExplicit
[[PresentationContexts]]
[Captures]
PresentationContext1 = SecondaryCaptureImageStorage\\Plain
[[Profiles]]
[Default]
PresentationContexts = Captures
"""


@contextmanager
def storescp(folder, *options):
    port = free_port()
    with subprocess.Popen([program("storescp"), *options, "-od", folder, str(port)]) as process:
        try:
            wait_for(lambda: listens(port))
            yield {"kind": "dicom", "host": "127.0.0.1", "port": port, "ae_title": "PACS"}
        finally:
            process.terminate()


@pytest.fixture
def restart(tmp_path):
    """Starts the node on the same data, with other destinations."""
    return lambda **destinations: SteppedNode(tmp_path, destinations=destinations, spool={"keep_images_hours": 0})


@pytest.fixture
def folder(tmp_path):
    return lambda name, **more: {"kind": "folder", "path": tmp_path / name, "create": True, "objects": ["seg"]} | more


@pytest.fixture
def jobs(tmp_path):
    """The command, which is not given the node's settings."""
    return lambda *arguments: CliRunner().invoke(app, ["jobs", *arguments, "--data-dir", str(tmp_path)])


def states(job):
    return {f"{one['item']} to {one['destination']}": one["state"] for one in job["deliveries"]}


def received(path):
    return sorted(f"{file.parent.name.partition('-')[0]}/{file.name}" for file in path.glob("*/*/*"))


def test_retry_follows_objects_that_were_mended(tmp_path, restart, jobs):
    (tmp_path / "profile").write_text(SUMMARY_ONLY)
    with storescp(tmp_path, "-xf", tmp_path / "profile", "Default") as pacs:
        assert restart(pacs=pacs | {"objects": ["seg"]}).run(chest())[0]["state"] == "undelivered"
        node = restart(pacs=pacs | {"objects": ["summary"]})
        assert jobs("retry", "1").exit_code == 0
        (job,) = node.run()
    assert (job["state"], states(job)) == ("done", {"seg to pacs": "cancelled", "summary to pacs": "done"})
    assert [pydicom.dcmread(path).Modality for path in tmp_path.glob("SC.*")] == ["OT"]


def test_what_is_pending_follows_objects_without_a_retry(tmp_path, restart, folder):
    restart(share=folder("share", create=False, objects=["seg", "sr"])).run(chest())
    (job,) = restart(share=folder("share", objects=["json"])).run()
    assert (job["state"], received(tmp_path / "share")) == ("done", ["1/result.json"])


def test_the_reason_names_every_object_that_is_held_up(tmp_path, restart, folder):
    node = restart(share=folder("share", create=False, objects=["seg", "sr"]))
    node.run(chest())
    DeliveryWorker("share", node.settings, node.database, node.spool).step()
    assert node.jobs()[0]["reason"] == f"seg, sr to share: {tmp_path / 'share'} is not there; mount it or make it."


def test_retry_goes_to_a_destination_that_was_renamed(tmp_path, restart, folder, jobs):
    restart(old=folder("share", create=False)).run(chest())
    node = restart(new=folder("share"))
    assert node.states() == ["undelivered"]
    jobs("retry", "1")
    (job,) = node.run()
    assert (job["state"], states(job)) == ("done", {"seg to old": "cancelled", "seg to new": "done"})


def test_retry_ends_a_job_whose_failing_destination_was_removed(restart, folder, jobs):
    restart(gone=folder("gone", create=False), share=folder("share")).run(chest())
    node = restart(share=folder("share"))
    assert jobs("retry", "1").stdout == "Job 1 has nothing more to send.\n"
    assert [(job["state"], job["reason"]) for job in node.jobs()] == [("done", "")]


@pytest.mark.parametrize("name", ["share", "renamed"], ids=["pending", "rejected"])
def test_a_replaced_result_is_never_sent_and_needs_no_attention(tmp_path, restart, folder, jobs, name):
    restart(share=folder("share", create=False)).run(chest())
    node = restart(**{name: folder("share")})
    node.ask(actions.run_again, 1)
    node.run()
    for arguments in (["retry", "1"], ["send", "1", "--to", name]):
        assert "replaced by that of job 2" in jobs(*arguments).stderr
    node.deliver()
    assert (node.states(), received(tmp_path / "share")) == (["replaced", "done"], ["2/seg.dcm"])


def test_a_result_that_is_replaced_while_it_is_being_sent_is_not_tried_again(restart, folder, monkeypatch):
    node = restart(share=folder("share", create=False))
    node.run(chest())
    node.ask(actions.retry, 1)
    node.ask(actions.run_again, 1)
    node.analyse()

    def fail_after_the_replacement(*_):
        node.publish(4)
        raise OSError("the share went away")

    monkeypatch.setattr(FolderSender, "send", fail_after_the_replacement)
    DeliveryWorker("share", node.settings, node.database, node.spool).step()
    assert [(each["state"], each["error"]) for each in node.jobs()[0]["deliveries"]] == [("cancelled", "")]


def test_a_result_that_the_first_release_replaced_is_withdrawn_at_the_start(restart, folder):
    node = restart(share=folder("share", create=False))
    node.run(chest() + chest())
    with node.database.write() as session:
        session.execute(update(Job).filter_by(id=1).values(replaced_by_id=2))
    assert restart(share=folder("share")).states() == ["replaced", "delivering"]


def test_send_gives_a_later_destination_what_matches_once_and_behind_new_results(tmp_path, restart, folder, jobs):
    restart(share=folder("share")).run(chest(AccessionNumber="A1") + chest(AccessionNumber="B2"))
    assert "it knows: share. After adding" in jobs("send", "1", "--to", "later").stderr
    node = restart(share=folder("share"), later=folder("later"))
    assert jobs("send", "--search", "b2", "--to", "later").stdout == "Results queued: 1. Already there: 0.\n"
    node.send(chest())
    node.analyse()
    node.publish(4)
    DeliveryWorker("later", node.settings, node.database, node.spool).step()
    assert received(tmp_path / "later") == ["3/seg.dcm"]
    node.deliver()
    assert jobs("send", "--all", "--to", "later").stdout == "Results queued: 1. Already there: 2.\n"

    delete_expired(node.database, node.spool, node.settings)
    node.deliver()
    assert (node.states(), received(tmp_path / "later")) == (["done"] * 3, ["1/seg.dcm", "2/seg.dcm", "3/seg.dcm"])
    late = jobs("send", "--all", "--to", "later", "--resend")
    assert (late.exit_code, late.stdout, "deleted: 2." in late.stderr) == (
        1,
        "Results queued: 1. Already there: 0.\n",
        True,
    )
    assert "files of job 2 have been deleted" in jobs("send", "2", "--to", "later").stderr


def test_send_says_that_a_result_was_made_without_the_outlines_that_a_destination_lists(restart, folder, jobs):
    restart(share=folder("share")).run(chest())
    restart(later=folder("later") | {"objects": ["outlines"]})
    said = jobs("send", "--review", "unreviewed", "--to", "later").stdout
    assert "Already there: 0.\nMade without the series of outlines: 1." in said


def test_send_queues_nothing_without_one_clear_choice_of_results(restart, folder, jobs):
    node = restart(share=folder("share"))
    node.run(chest(Modality="MR")[:1])
    statuses = {(): 2, ("--search", "*"): 2, ("1", "--all"): 2, ("1",): 2, ("9",): 2, ("--all",): 3}
    assert {choice: jobs("send", *choice, "--to", "share").exit_code for choice in statuses} == statuses
    assert node.jobs()[0]["deliveries"] == []
