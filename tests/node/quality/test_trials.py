"""Candidate weights run beside the current ones, change nothing, and give way."""

import multiprocessing
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sqlalchemy import select

from bench.processes import wait_until
from pleura.nets.labels import Label
from pleura.nets.registry import Registry
from pleura.node.jobs.trials import claim_trial
from pleura.node.storage.tables import Trial, TrialState
from pleura.node.worker.trial import run_trial
from pleura.node.worker.trial_supervisor import TrialSupervisor
from tests.cli.versions import add_version, pleura
from tests.node.harness import chest, small_phantom
from tests.node.reviewing import accept, correct, expire, withdraw
from tests.node.web.served import served

pytestmark = pytest.mark.usefixtures("models_dir")

VOLUME, TRUTH = small_phantom()
FLUID = TRUTH == Label.LEFT_EFFUSION
DRY = np.where(FLUID, 0, TRUTH)


def test_a_candidate_is_compared_with_the_current_weights_and_with_readers_of_unseen_patients(tmp_path):
    add_version("mine", saw=["SEEN"])
    with served(tmp_path / "node") as node:
        for patient in ("CORRECTED", "ACCEPTED", "seen", "WITHDRAWN", "EXPIRED"):
            node.run(chest(PatientID=patient))
        for job_id in (1, 3):
            correct(node, job_id, DRY)
        node.run()
        accept(node, 2)
        accept(node, 4)
        expire(node)
        before = node.jobs(), node.delivered()

        while trial := claim_trial(node.database, node.settings, "lung-1 mine"):
            run_trial(node.database, node.spool, trial, lambda *_: DRY.copy())
        assert (node.jobs(), node.delivered()) == before
        assert node.database.column(select(Trial.job_id).order_by(Trial.id)) == [4, 3, 2, 1]
        withdraw(node, 4)
        (found,) = node.get("/api/quality").json()["trials"]
        page = node.get("/quality").text
        assert all(each in page for each in ("Candidate mine, on 3 studies", "1 withdrawn result<", "No candidate"))
        assert re.search(r"<b>75%</b>\s*<span class=.muted.>3<", page), "the share that is reviewed"
        pleura("models", "try", "mine")
        assert '"candidates">mine<' in node.get("/quality").text

    fluid_ml = pytest.approx(VOLUME.grid.volume_ml(FLUID), abs=0.1)
    counts = ("studies", "compared_sides", "disagreeing_sides", "corrected_sides", "accepted_sides", "seen")
    assert [found[name] for name in counts] == [3, 6, 3, 1, 1, 1]
    figures = ("with_fluid", "corrected_error_ml", "accepted_error_ml", "closer_sides")
    assert [found["current"][name] for name in figures] == [3, fluid_ml, 0, 0]
    assert [found["candidate"][name] for name in figures] == [0, 0, fluid_ml, 1]


def test_a_real_trial_waits_for_an_idle_node_is_killed_when_an_image_comes_and_is_made_again(node):
    add_version("mine", blind=True)
    supervisor = TrialSupervisor(node.settings, node.database)
    node.run(chest())

    def processes():
        return [each for each in multiprocessing.active_children() if each.name == "trial"]

    def trials():
        return node.database.column(select(Trial))

    supervisor.step()
    assert trials() == []
    assert pleura("models", "try", "mine").exit_code == 0
    with ThreadPoolExecutor() as pool:
        step = pool.submit(supervisor.step)
        wait_until(processes)
        node.send(chest()[:1])
        step.result()
    supervisor.step()
    assert (trials(), processes()) == ([], [])

    node.run(quiet_s=60)
    supervisor.step()
    (trial,) = trials()
    assert (trial.job_id, "mine" in trial.models, trial.error) == (1, True, "")
    assert trial.state in (TrialState.DONE, TrialState.REFUSED)
    assert not trial.left_ml


def test_the_command_takes_only_versions_that_make_a_difference_and_promotion_ends_the_trial():
    registry = Registry()
    for name in ("mine", "other"):
        add_version(name)
    current = registry.current_versions()
    for arguments, status in {(): 2, ("nobody",): 3, ("mine", "other"): 3, (current["lung"],): 3}.items():
        assert (pleura("models", "try", *arguments).exit_code, registry.candidate_versions()) == (status, {})
    pleura("models", "try", "mine")
    assert (registry.candidate_versions()["effusion"], registry.current_versions()) == ("mine", current)
    assert "candidate" in pleura("models", "list").stdout
    registry.promote("mine")
    assert registry.candidate_versions() == {}
    registry.promote("other")
    assert registry.candidate_versions() == {}
    pleura("models", "try", "mine")
    pleura("models", "try", "--stop")
    assert registry.candidate_versions() == {}
