import pytest
from sqlalchemy import select

from pleura.node.jobs import actions
from pleura.node.jobs.retention import delete_expired
from pleura.node.storage.tables import Instance
from tests.node.harness import HALF, SLICES, SteppedNode, chest, same_study


@pytest.fixture
def hasty(tmp_path):
    return SteppedNode(tmp_path, spool={"keep_images_hours": 0})


def files_after_deleting(node):
    delete_expired(node.database, node.spool, node.settings)
    return [path for path in (node.spool.root / "series").rglob("*") if path.is_file()]


def test_images_are_kept_for_the_set_time(node):
    node.run(chest())
    folders = [path.parent.name for path in files_after_deleting(node)]
    assert folders.count("images") == SLICES
    results = {path.name for path in node.spool.root.glob("series/*/results/*/*")}
    assert results == {"seg.dcm", "sr.dcm", "summary.dcm", "result.json", "labels.npz", "SHA256SUMS"}


def test_images_go_after_every_final_state_and_their_list_stays(hasty):
    study = same_study()
    hasty.run(chest(**study) + chest(ConvolutionKernel="BONE", **study) + chest(Modality="MR"))
    assert hasty.states() == ["done", "passed_over", "refused"]
    assert files_after_deleting(hasty) == []
    assert len(hasty.database.column(select(Instance.uid))) == 3 * SLICES
    assert {job["timeline"][-1]["what"] for job in hasty.jobs()} == {"deleted"}
    with pytest.raises(actions.Declined, match="have been deleted"):
        hasty.ask(actions.run_again, 1)


def test_nothing_goes_while_a_job_needs_it(hasty):
    hasty.send(chest())
    for step in (hasty.dispatch, hasty.analyse, lambda: hasty.publish(4)):
        step()
        assert len(files_after_deleting(hasty)) >= SLICES


def test_a_resend_after_deletion_gives_no_second_result(hasty):
    images = chest()
    hasty.run(images)
    files_after_deleting(hasty)
    assert len(hasty.run(images)) == 1
    assert files_after_deleting(hasty) == []


def test_late_images_of_a_deleted_series_ask_for_all_of_it(hasty):
    images = chest()
    hasty.run(images[:HALF], quiet_s=60)
    files_after_deleting(hasty)
    assert "send the whole series again" in hasty.run(images[HALF:], quiet_s=60)[1]["reason"]
    assert hasty.run(images)[1]["state"] == "done"
