"""When a late or changed prior replaces a report, and what that replacement keeps."""

import json
from datetime import date, timedelta

import pydicom
import pytest

from pleura.nets.labels import Label
from pleura.node.jobs import actions, review
from pleura.node.jobs.erasure import erase
from pleura.node.search import queries
from tests.node.harness import PhantomLabels, SteppedNode, chest, small_phantom
from tests.node.peers import http_server

SMALL, LARGE = 40.0, 130.0
NEW_WEIGHTS = {"lung": "lung-9", "effusion": "effusion-9"}


def study(fluid_mm, days_ago):
    return chest(fluid_mm, StudyDate=f"{date.today() - timedelta(days=days_ago):%Y%m%d}", StudyTime="120000")


def settle(node, quiet_s=4):
    node.compare(quiet_s)
    return node.run()


def thinner(labels):
    """The same label map, without the left fluid in its lowest slices."""
    labels = labels.copy()
    labels[:12][labels[:12] == Label.LEFT_EFFUSION] = 0
    return labels


def seg_pixels(node, job):
    (folder,) = (node.settings.data_dir / "results").glob(f"*/{job['id']}-*")
    return pydicom.dcmread(folder / "seg.dcm").PixelData


@pytest.fixture
def hooked(tmp_path):
    """A node with a webhook, and the job and the rules of each alert that it was told of."""
    alerts = []

    def take(request):
        notice = json.loads(request.body)
        alerts.append((notice["job"], [each["rule"] for each in notice["alerts"]]))
        request.reply(204)

    with http_server(take) as url:
        ward = {"kind": "webhook", "url": url, "events": ["alert"]}
        rules = {name: {"enabled": False} for name in ("volume", "hemithorax")}
        yield SteppedNode(tmp_path, alerts=rules, destinations={"ward": ward}), alerts


def test_priors_that_trickle_in_replace_a_recent_report_ever_more_slowly_and_alert_once(hooked):
    node, alerts = hooked
    node.run(study(LARGE, 0))
    node.run(study(SMALL, 30))
    calls = node.segmenter.calls
    first, _, second = settle(node)
    assert (first["replaced_by"], first["result"]["prior_job"], node.segmenter.calls) == (3, None, calls)
    assert (second["result"]["left"]["effusion_change"], second["comparison_note"]) == ("increased", None)
    assert any("Only the comparison is new" in each for each in second["result"]["warnings"])
    assert alerts == [(1, ["large"]), (1, ["large", "growth"])]

    for days_ago in (20, 10):
        node.run(study(SMALL, days_ago))
        assert settle(node)[2]["replaced_by"] is None
    jobs = settle(node, quiet_s=61)
    assert [job["replaced_by"] for job in jobs] == [3, None, 6, None, None, None]
    assert (jobs[5]["result"]["prior_job"], len(settle(node, quiet_s=10_000)), len(alerts)) == (5, 6, 2)
    assert len({job["result"]["objects"]["sr"]["sop_instance_uid"] for job in jobs}) == 6


def test_two_old_studies_in_one_upload_give_two_reports_and_the_later_has_the_change(tmp_path):
    node = SteppedNode(tmp_path)
    node.run(study(LARGE, 100) + study(SMALL, 200))
    node.run()
    node.run()
    later, earlier = settle(node, quiet_s=10_000)
    assert (later["result"]["prior_job"], later["comparison_note"], len(node.delivered())) == (earlier["id"], None, 2)


def test_a_replacement_keeps_a_readers_outlines_and_claims_no_acceptance(tmp_path):
    node = SteppedNode(tmp_path)
    node.run(study(LARGE, 0))
    drawn = thinner(small_phantom(LARGE)[1])
    node.ask(lambda session, job, actor: review.correct(session, job, drawn, "anna", actor, accepted=True), 1)
    node.run()
    node.run(study(SMALL, 30))
    node.segmenter.versions = NEW_WEIGHTS
    original, corrected, _, restated = settle(node)
    volumes = [job["result"]["left"]["effusion_ml"] for job in (original, corrected, restated)]
    assert volumes[0] > volumes[1] == volumes[2]
    assert seg_pixels(node, restated) == seg_pixels(node, corrected)
    assert (restated["result"]["prior_method"], restated["result"]["models"]) == ("same", original["result"]["models"])
    assert any("anna accepted these outlines" in each for each in restated["result"]["warnings"])
    with node.database.read() as session:
        assert actions.get_job(session, 4).accepted_at is None
        assert queries.next_unreviewed(session, 3) == 4, "a destination that waits for acceptance needs a reader"


def across_new_weights(folder):
    """A node that measured a prior, and then a new study with other weights. Also returns the prior's job."""
    node = SteppedNode(folder)
    (before,) = node.run(study(SMALL, 30))
    volume, labels = small_phantom(SMALL)
    node.segmenter = PhantomLabels([small_phantom(LARGE), (volume, thinner(labels))])
    node.segmenter.versions = NEW_WEIGHTS
    node.run(study(LARGE, 0))
    return node, before


def test_accepting_a_prior_of_other_weights_restates_the_later_report(tmp_path):
    node, before = across_new_weights(tmp_path)
    settle(node)
    node.ask(lambda session, job, actor: review.accept(session, job, "anna", actor), 1)
    *_, restated = settle(node, quiet_s=3600)
    assert restated["id"] == 3
    assert restated["result"]["left"]["prior_effusion_ml"] == before["result"]["left"]["effusion_ml"]


def test_new_weights_measure_the_prior_again_and_send_nothing_for_it(tmp_path):
    node, before = across_new_weights(tmp_path)
    prior, new = settle(node)
    assert new["result"]["prior_method"] == "measured_again"
    assert 0 < new["result"]["left"]["prior_effusion_ml"] < before["result"]["left"]["effusion_ml"]
    assert (prior["result"], len(node.delivered())) == (before["result"], 2)

    erase(node.settings, node.database, node.spool, 1, "study", "tester")
    assert "has since been erased" in node.jobs()[0]["comparison_note"]
    _, restated = settle(node)
    assert restated["result"]["prior_job"] is None
    assert any("has since been erased" in each for each in restated["result"]["warnings"])
