import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from pleura.node.jobs.dispatch import queue_reviews
from pleura.node.jobs.indexing import index_arrivals
from pleura.node.jobs.tables import now
from tests.node.bench import SLICES, chest, same_study

pytestmark = pytest.mark.filterwarnings("ignore:Invalid value", "ignore:The value length")


def test_a_crash_before_the_inbox_is_cleared_counts_nothing_twice(bench, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", lambda path, **_: path.parent.name == "inbox" and 1 / 0)
        with pytest.raises(ZeroDivisionError):
            bench.send(chest())
    index_arrivals(bench.spool, bench.database)
    assert [job["images"] for job in bench.jobs()] == [SLICES]
    assert bench.spool.arrivals() == []


@pytest.mark.parametrize("uid", ["0", "1.2.3", "../../../escape"])
def test_patients_who_share_uids_are_kept_apart_and_no_slice_is_lost(bench, uid):
    shared = {"StudyInstanceUID": uid, "SeriesInstanceUID": uid, "SOPInstanceUID": uid}
    jobs = bench.run(chest(PatientID="A", **shared) + chest(PatientID="B", **shared))
    assert [(job["patient_id"], job["images"], job["state"]) for job in jobs] == [
        ("A", SLICES, "refused"),
        ("B", SLICES, "refused"),
    ]
    assert "No valid SEG" in jobs[0]["reason"]
    assert len(list(bench.spool.root.glob("series/*/images/*.dcm"))) == 2 * SLICES


@pytest.mark.parametrize(("stamped_s", "is_due"), [(-60, True), (3600, False)], ids=["backlog", "clock put back"])
def test_a_study_has_been_quiet_since_its_arrival_or_at_least_since_its_indexing(bench, monkeypatch, stamped_s, is_due):
    stamp_ns, before = time.time_ns() + stamped_s * 10**9, now()
    monkeypatch.setattr("pleura.node.intake.spool.time", SimpleNamespace(time_ns=lambda: stamp_ns))
    bench.send(chest()[:2])
    queue_reviews(bench.database, bench, bench.settings, before)
    assert bool(bench.queued) == is_due
    bench.dispatch()
    assert len(bench.queued) == 1


def test_the_nodes_own_results_start_no_job(bench):
    bench.run(chest(**same_study()))
    assert len(bench.run(path.read_bytes() for path in bench.delivered("*.dcm"))) == 1


def test_control_characters_in_a_header_never_reach_the_database(bench):
    bench.send(chest(SeriesDescription="a\x07b\0c")[:1])
    assert bench.jobs()[0]["series_description"] == "a b c"
