"""Destinations that get a result only once a reader has accepted it, and the silent trial."""

import json

import pytest
from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.jobs import actions
from pleura.node.jobs.retention import delete_expired
from tests.node.delivery.receivers import MllpServer
from tests.node.delivery.reports import accept, take_back
from tests.node.harness import SteppedNode, chest
from tests.node.peers import http_server

LARGE_MM = 130.0


class Site:
    """A PACS, a reporting system and a ward's webhook."""

    def __init__(self, folder, ris):
        self.folder, self.ris, self.notices = folder, ris, []

    def take(self, request):
        self.notices.append((request.path, json.loads(request.body)["event"]))
        request.reply(204)

    def start(self, waiting=("pacs", "ris", "ward"), **more):
        destinations = {
            "pacs": {"kind": "folder", "path": self.folder / "pacs", "create": True, "objects": ["seg"]},
            "ris": self.ris.settings,
            "ward": self.webhook("ward"),
        }
        destinations = {name: each | {"wait_for_acceptance": name in waiting} for name, each in destinations.items()}
        return SteppedNode(
            self.folder, destinations=destinations | more, spool={"keep_images_hours": 0, "keep_reviewed_gb": 0}
        )

    def webhook(self, name):
        return {"kind": "webhook", "url": f"{self.url}/{name}", "events": ["large_effusion", "finished", "withdrawn"]}

    def got(self):
        """The jobs whose SEG the PACS has, the statuses of the reports, and the ward's notices."""
        jobs = sorted(int(each.parent.name.partition("-")[0]) for each in self.folder.glob("pacs/*/*/*"))
        return jobs, self.ris.statuses(), [event for path, event in self.notices if path == "/ward"]

    def send(self, *arguments):
        return CliRunner().invoke(app, ["jobs", "send", *arguments, "--data-dir", str(self.folder)]).stdout


@pytest.fixture
def site(tmp_path):
    with MllpServer() as ris, http_server((site := Site(tmp_path, ris)).take) as site.url:
        yield site


def expire(node):
    delete_expired(node.database, node.spool, node.settings)
    return list(node.settings.spool_dir.rglob("seg.dcm"))


def test_nothing_leaves_a_silent_trial_until_a_reader_accepts_it_however_late(site):
    node = site.start()
    node.run(chest(LARGE_MM))
    assert site.send("1", "--to", "pacs", "--resend").endswith("Held until a reader accepts them: 1.\n")
    assert expire(node)
    node = site.start()
    node.deliver()
    assert (node.states(), site.got()) == (["held"], ([], "", []))
    node.ask(accept, 1)
    node.deliver()
    assert (node.states(), site.got()) == (["done"], ([1], "F", ["large_effusion", "finished"]))
    assert not expire(node)


def test_what_is_replaced_or_withdrawn_while_it_is_held_is_never_mentioned(site):
    node = site.start(pager=site.webhook("pager"))
    node.run(chest(LARGE_MM) + chest(LARGE_MM))
    node.ask(take_back, 2)
    node.ask(actions.run_again, 1)
    node.run()
    node.ask(accept, 3)
    node.deliver()
    assert node.states() == ["replaced", "withdrawn", "done"]
    assert site.got() == ([3], "F", ["large_effusion", "finished"])
    assert site.notices.count(("/pager", "large_effusion")) == 2


def test_an_accepted_report_stands_until_its_replacement_is_accepted_or_withdrawn(site):
    node = site.start(waiting=["ris", "ward"])
    node.run(chest())
    assert (node.states(), site.got()) == (["held"], ([1], "", []))
    for request, job_id, statuses in [(accept, 1, "F"), (actions.run_again, 1, "F"), (take_back, 2, "FX")]:
        node.ask(request, job_id)
        node.run()
        assert site.got()[1] == statuses
    assert site.got()[2] == ["finished", "withdrawn"]


def test_the_end_of_a_trial_sends_its_results_only_when_asked(site):
    site.start().run(chest())
    node = site.start(waiting=[])
    node.run(chest())
    assert (node.states(), site.got()) == (["held", "done"], ([2], "P", ["finished"]))
    assert site.send("--state", "held", "--to", "pacs", "--to", "ris") == "Results queued: 1. Already there: 0.\n"
    node.deliver()
    assert (node.states(), site.got()[:2]) == (["done", "done"], ([1, 2], "PP"))


def test_a_report_needs_no_files_and_what_is_pending_is_held_when_a_trial_begins(site):
    node = SteppedNode(site.folder, spool={"keep_images_hours": 0})
    node.run(chest())
    assert not expire(node)
    site.start(waiting=[])
    assert site.send("--all", "--to", "ris") == "Results queued: 1. Already there: 0.\n"
    node = site.start()
    node.deliver()
    assert (node.states(), site.got()[1]) == (["held"], "")
    node.ask(accept, 1)
    node.deliver()
    assert (node.states(), site.got()[:2]) == (["done"], ([], "F"))
