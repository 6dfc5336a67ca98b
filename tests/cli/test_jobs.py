import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.storage.tables import Review
from tests.node.harness import SteppedNode, chest


@pytest.fixture
def node(tmp_path):
    """Job 1 is done, and job 2 refused."""
    node = SteppedNode(tmp_path)
    node.run(chest(PatientName="Doe^Jane", AccessionNumber="A100", SeriesDescription="[/red] chest"))
    node.run(chest(PatientID="P2", AccessionNumber="B200", Modality="MR")[:1])
    return node


@pytest.fixture
def jobs(node, tmp_path):
    return lambda *arguments: CliRunner().invoke(app, ["jobs", *arguments, "--data-dir", str(tmp_path)])


def test_a_study_is_found_by_whatever_the_caller_knows(jobs, node):
    uid = node.jobs()[0]["study_uid"]
    searches = {"": [2, 1], "jane doe": [1], "DOE^JANE": [1], "b20": [2], "p2": [2], uid: [1], "%": []}
    found = {text: [job["id"] for job in json.loads(jobs("list", text, "--json").stdout)] for text in searches}
    assert found == searches
    assert "A100" not in jobs("list", "--state", "refused").stdout


def test_the_list_and_the_page_tell_the_outcome_and_show_headers_as_text(jobs):
    refused, done = jobs("list").stdout.splitlines()[2:]
    assert "It is not a CT" in refused
    assert "[/red] chest" in done
    assert "right none detected, left 4" in done
    assert all(
        text in jobs("show", "1").stdout for text in ("[/red] chest", "Pleural effusion", "seg to default folder")
    )


def test_a_result_is_accepted_in_the_name_of_the_account(jobs, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "jane")
    assert jobs("accept", "1").stdout == "The result of job 1 is accepted by jane.\n"
    assert "Job 2 has no result" in jobs("accept", "2").output
    assert "accepted by jane" in jobs("show", "1").stdout
    for command in ("list", "export"):
        assert ["A100" in jobs(command, "--review", each).stdout for each in Review] == [
            each == "accepted" for each in Review
        ]


def test_the_export_takes_the_same_filters_as_the_list(jobs):
    _, row = jobs("export", "jane", "--fluid", "moderate", "--since", "2020-01-01").stdout.splitlines()
    assert row.startswith('1,"done",')


@pytest.mark.parametrize("command", ["list", "export", "audit", "submit"])
def test_a_mistaken_period_gets_a_message(jobs, command):
    for days, words in ((("2024-03-01", "20240201"), "is before the start"), (("240111", "2024-03-01"), "YYYY-MM-DD")):
        result = jobs(command, "--since", days[0], "--until", days[1])
        assert (result.exit_code, words in result.stderr) == (2, True)


def test_retry_replaces_a_result_only_when_told_to(jobs, node):
    declined = jobs("retry", "1")
    assert (declined.exit_code, "--again" in declined.stderr) == (2, True)
    assert "job 3" in jobs("retry", "1", "--again").stdout
    assert jobs("retry", "2").exit_code == 0
    assert node.states() == ["done", "queued", "queued"]


def test_the_audit_trail_has_who_sent_viewed_and_retried_and_what_was_delivered(jobs, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "admin")
    for arguments in (["list"], ["show", "2"], ["retry", "2"]):
        jobs(*arguments)
    trail = [(event["who"], event["what"], event["job"]) for event in json.loads(jobs("audit", "--json").stdout)]
    assert list(dict.fromkeys(trail)) == [
        ("admin", "retried", 2),
        ("admin", "viewed", 2),
        ("admin", "listed", None),
        ("SCANNER@10.0.0.1", "sent", 2),
        ("pleura", "delivered", 1),
        ("SCANNER@10.0.0.1", "sent", 1),
    ]


def test_an_unknown_job_or_folder_gets_one_sentence_and_nothing_is_created(jobs, tmp_path):
    assert jobs("show", "9").stderr == "There is no job 9.\n"
    elsewhere = CliRunner().invoke(app, ["jobs", "list", "--data-dir", str(tmp_path / "typo")])
    assert (elsewhere.exit_code, (tmp_path / "typo").exists()) == (1, False)
    assert elsewhere.stderr.startswith("No node has run in")


def test_listing_imports_no_torch(node, tmp_path):
    script = "import sys; from pleura.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, "jobs", "list", "--data-dir", tmp_path], check=True)


def test_a_result_is_withdrawn_with_a_reason_and_erased_only_with_consent(jobs, node):
    assert jobs("withdraw", "2", "--reason", "Wrong").exit_code == 2
    assert jobs("withdraw", "1", "--reason", "[red]Wrong side").exit_code == 0
    assert "Withdrawn: [red]Wrong side" in jobs("list").stdout
    unconfirmed = jobs("erase", "1", "--patient")
    assert (unconfirmed.exit_code, "A100" in unconfirmed.stdout, len(node.jobs())) == (2, True, 2)
    assert "Erased jobs: 1." in jobs("erase", "1", "--patient", "--yes").stdout
    assert node.states() == ["refused"]
