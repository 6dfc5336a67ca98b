import sqlite3
import sys
from contextlib import closing, nullcontext
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import func, select, update

from pleura.node.delivery.senders.folder import FolderSender
from pleura.node.jobs import actions, erasure, priors, recovery, review
from pleura.node.jobs.erasure_extent import preview
from pleura.node.jobs.retention import erase_expired
from pleura.node.jobs.scheduler import Scheduler
from pleura.node.storage import sqlite_files
from pleura.node.storage.tables import Base, ErasedJob, Event, Fetch, Job, Study, now
from pleura.node.web.viewer import cache
from pleura.node.worker import study as worker_study
from tests.node.harness import SteppedNode, chest, encoded, small_phantom
from tests.node.jobs.test_withdrawal import changed, take_back
from tests.node.peers import http_server
from tests.programs import postgresql, wait_for

ZOE = {"PatientName": "Zyzzyva^Zoe", "PatientID": "ZQ-90417", "PatientBirthDate": "19570613"}
OTHER = {"PatientName": "Other^Otto", "PatientID": "O-1"}


def erase(node, job_id, scope="study"):
    return erasure.erase(node.settings, node.database, node.spool, job_id, scope, "tester")


def sweep_again(node):
    with node.database.write() as session:
        session.execute(update(ErasedJob).where(ErasedJob.due_at.is_not(None)).values(due_at=now()))
    return erasure.sweep(node.settings, node.database, node.spool)


def traces(node, *texts):
    """The paths in the data directory whose name or bytes hold any of the texts."""

    return [
        path
        for path in node.settings.data_dir.rglob("*")
        if any(text in path.name or (path.is_file() and text.encode() in path.read_bytes()) for text in texts)
    ]


def test_a_patient_is_gone_from_every_file_and_the_others_are_untouched(node, tmp_path):
    (other,) = node.run(chest(**OTHER))
    misspelt = chest(AccessionNumber="ACC-77123", **ZOE | {"PatientName": "Zyzyva^Zoe", "PatientID": "ZQ-9041"})
    node.run(misspelt)
    node.run(changed(misspelt, **ZOE))
    married = node.run(chest(**ZOE | {"PatientName": "Quixley^Zoe"}))[-1]
    take_back(node, married["id"], "Zoe Quixley moved")
    labels = small_phantom(130.0)[1]
    node.ask(lambda session, job, actor: review.correct(session, job, labels, "reader", actor), 3)
    node.send([path.read_bytes() for path in node.delivered("sr.dcm")[:4]])
    with node.database.write() as session:
        actions.submit(session, "pacs", [married["study_uid"]], "tester")
    with node.spool.draft() as draft:  # This one is acknowledged, and not yet indexed.
        draft.write(encoded(chest(**ZOE)[0]))
        node.spool.accept(draft, "SCANNER@10.0.0.1")
    secrets = ["yzzyva", "yzyva", "uixley", "ZQ-9041", "zq-9041", "19570613", "ACC-77123", married["study_uid"]]
    secrets += [misspelt[0].SOPInstanceUID, married["result"]["objects"]["sr"]["sop_instance_uid"]]
    assert all(traces(node, secret) for secret in secrets)

    with closing(sqlite3.connect(tmp_path / "pleura.db")) as serve:  # While it is open, the log is not deleted.
        serve.execute("SELECT count(*) FROM jobs").fetchall()
        assert erase(node, 3, "patient") == [2, 3, 4, 5, 6]
        assert (tmp_path / "pleura.db-wal").read_bytes().count(b"yzzyva") == 0
        assert traces(node, *secrets) == []
    assert node.jobs() == [other]
    assert len(node.delivered()) == len(node.spool.series()) == 1
    (entry,) = node.database.column(select(Event).filter_by(kind="erased"))
    assert (entry.actor, entry.detail, entry.job_id) == ("tester", "a patient: jobs 2 3 4 5 6", None)


def test_another_person_with_the_same_id_is_spared_and_a_placeholder_is_no_patient(node):
    for patient in (ZOE, ZOE | {"PatientName": "Other^Otto", "PatientBirthDate": ""}, {"PatientID": "ANONYMOUS"}):
        node.send(chest(**patient)[:1])
    with node.database.write() as session:
        found = preview(session, 1, "patient", "tester")
    assert [[study["jobs"] for study in found[part]] for part in ("studies", "spared")] == [[[1]], [[2]]]
    with pytest.raises(actions.Declined, match="placeholder"):
        erase(node, 3, "patient")
    assert (erase(node, 1, "patient"), erase(node, 3), [job["id"] for job in node.jobs()]) == ([1], [3], [2])


def test_erasing_the_wrong_patient_leaves_the_right_ones_study(node):
    images = chest(**ZOE)
    node.run(images)
    node.run(changed(images, **OTHER))
    assert (erase(node, 1, "patient"), node.states(), traces(node, "yzzyva")) == ([1], ["done"], [])


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_no_number_is_given_out_again_and_the_study_may_be_sent_anew(tmp_path, kind):
    with postgresql() if kind == "postgresql" else nullcontext() as url:
        node, images = SteppedNode(tmp_path, database_url=url), chest(**ZOE)
        node.run(images)
        erase(node, 1)
        counts = {t.name: node.database.column(select(func.count(t.c.id)))[0] for t in Base.metadata.sorted_tables}
        assert {name for name in counts if counts[name]} == {"erased_jobs", "events", "active_destinations", "senders"}
        node.send([*images, chest(Modality="MR")[0]])
        sweep_again(node)
        assert [(job["id"], job["state"]) for job in node.run()] == [(2, "done"), (3, "refused")]
        with pytest.raises(actions.UnknownJob, match="Job 1 was erased"):
            erase(node, 1)
        node.database.close()


def test_a_crash_after_the_rows_are_deleted_brings_nothing_back(node, monkeypatch):
    node.run(chest(**ZOE))
    monkeypatch.setattr(erasure, "sweep", lambda *_: sys.exit())
    with pytest.raises(SystemExit):
        erase(node, 1)
    monkeypatch.undo()
    recovery.recover_images(node.database, node.spool)
    assert node.spool.arrivals() == []
    assert traces(node, "yzzyva")
    Scheduler(node.settings, node.database, node.spool, node, lambda: None).step()
    assert traces(node, "yzzyva") == []
    for _ in range(erasure.SWEEPS):
        sweep_again(node)
    (erased,) = node.database.column(select(ErasedJob))
    assert (erased.series, erased.delivered_as, erased.due_at) == (None, None, None)


def test_a_reader_that_holds_the_log_is_reported_and_waited_out(node, tmp_path, monkeypatch):
    node.send(chest(**ZOE)[:1])
    monkeypatch.setattr(sqlite_files, "READERS_TIMEOUT_S", 0)
    with node.database.snapshot() as backup:
        backup.execute(select(Study)).all()
        with pytest.raises(erasure.Unswept, match="another program is reading"):
            erase(node, 1)
    assert (sweep_again(node), traces(node, "yzzyva")) == (None, [])


@pytest.mark.parametrize("step", ["discover", "make_folder"])
def test_a_worker_that_is_on_the_study_goes_on_and_leaves_nothing(node, monkeypatch, step):
    real = getattr(worker_study, step)

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        erase(node, 1)
        node.send(chest(**OTHER))  # It gets the erased study's number.
        return real(*arguments, **options)

    monkeypatch.setattr(worker_study, step, interrupted)
    node.send(chest(**ZOE))
    node.analyse()
    sweep_again(node)
    assert (node.states(), traces(node, "yzzyva")) == (["receiving"], [])


def test_a_delivery_under_way_is_not_taken_for_another_patients(node, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        erase(node, 1)
        node.send(chest(**OTHER))
        node.analyse()
        node.publish(4)

    monkeypatch.setattr(FolderSender, "send", interrupted)
    assert [job["state"] for job in node.run(chest(**ZOE))] == ["done"]
    assert len(node.delivered("*.*")) == 4


def test_a_running_fetch_of_the_prior_delays_an_erasure_and_a_pending_one_goes_with_it(node):
    node.send(chest(**ZOE)[:1])
    with node.database.write() as session:
        priors._fetch(session, session.get(Job, 1), SimpleNamespace(archive="pacs", uid="1.2.90417"))
        session.scalar(select(Fetch)).state = "running"
    with pytest.raises(actions.Declined, match="is fetching"):
        erase(node, 1)
    with node.database.write() as session:
        session.scalar(select(Fetch)).state = "pending"
    assert (erase(node, 1, "patient"), traces(node, "90417")) == ([1], [])


def test_an_erasure_waits_until_a_withdrawal_has_been_told(tmp_path):
    with http_server(lambda request: request.reply(204)) as url:
        node = SteppedNode(tmp_path, destinations={"ward": {"kind": "webhook", "url": url}})
        node.run(chest(**ZOE))
        take_back(node, 1, "Wrong patient")
        with pytest.raises(actions.Declined, match="ward has yet to learn that the result of job 1"):
            erase(node, 1)
        node.deliver()
    assert erase(node, 1) == [1]


def test_the_reports_that_quote_a_study_are_named_and_their_pages_and_alerts_forget_it(node):
    for day, fluid_mm in (("20200101", 40.0), ("20200202", 40.0), ("20200303", 130.0)):
        node.run(chest(fluid_mm, StudyDate=day, **ZOE))
    with node.database.write() as session:
        quoting = [[each["jobs"] for each in preview(session, job, "study", "tester")["quoting"]] for job in (1, 2, 3)]
    assert quoting == [[[2], [3]], [[3]], []]
    assert "2020-02-02" in str(node.jobs()[-1]["alerts"])
    erase(node, 2)
    node.compare()
    assert "2020-02-02" not in str(node.jobs())


def test_the_viewer_lets_go_of_an_erased_study(node, monkeypatch):
    monkeypatch.setattr(cache, "CHECK_EVERY_S", 0.01)
    node.run(chest(**ZOE))
    slices = cache.SliceCache(node.database, node.spool)
    slices.slices(1).pixels("coronal", 0)
    assert str(node.spool.root) in Path("/proc/self/maps").read_text()
    erase(node, 1)
    wait_for(lambda: str(node.spool.root) not in Path("/proc/self/maps").read_text(), timeout_s=30)


def test_findings_go_after_the_set_time_unless_they_are_recent_or_still_owed(tmp_path):
    node = SteppedNode(tmp_path, spool={"keep_findings_days": 30})
    node.run(chest(**ZOE))
    node.run(chest(Modality="MR")[:1])
    node.send(chest(**OTHER))
    node.analyse()
    node.publish(4)
    with node.database.write() as session:
        session.execute(update(Study).values(received_at=now() - timedelta(days=31)))
        session.execute(update(Job).filter_by(id=1).values(finished_at=now() - timedelta(days=31)))
    assert erase_expired(node.database, SteppedNode(tmp_path).settings) == 0
    assert erase_expired(node.database, node.settings) == 1
    sweep_again(node)
    assert (node.states(), len(node.spool.series())) == (["refused", "delivering"], 2)
    assert traces(node, "yzzyva") == []
