"""Reviewed studies become cases, and only what a reader really drew is an expert's."""

import shutil
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from pleura.nets.labels import Label, Structure
from pleura.node.findings import Status, measure
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.record import CorrectedSegment
from pleura.node.jobs import actions, review
from pleura.train.dataset import Dataset
from pleura.train.importing.review_labels import reviewed_masks
from tests.cli.versions import pleura
from tests.node.harness import SteppedNode, chest, encoded, same_study, small_phantom
from tests.node.reviewing import accept, correct, expire, withdraw
from tests.node.segs import drawn_seg

VOLUME, TRUTH = small_phantom()
FLUID = TRUTH == Label.LEFT_EFFUSION
TOP = FLUID & (np.arange(len(FLUID)) >= np.flatnonzero(FLUID.any((1, 2)))[-2])[:, None, None]
SPOT = np.zeros_like(FLUID)
SPOT.flat[np.flatnonzero(TRUTH == Label.RIGHT_LUNG)[:100]] = True
APART = np.zeros_like(FLUID)
APART.flat[np.flatnonzero(TRUTH == Label.LEFT_LUNG)[-20:]] = True


def painted(*strokes, on=TRUTH):
    labels = on.copy()
    for mask, label in strokes:
        labels[mask] = label
    return labels


TWO_PARTS, BOTH_SIDES = painted((APART, Label.LEFT_EFFUSION)), painted((SPOT, Label.RIGHT_EFFUSION))
LESS = painted((TOP, 0))


def reviewed(original, labels):
    changed = [label for label in SEGMENTS if ((original == label) != (labels == label)).any()]
    return measure(VOLUME, labels, corrections=[CorrectedSegment(SEGMENTS[each].name, None, "") for each in changed])


def labellers(masks):
    return {str(each): "model" if each in masks.automatic else "expert" for each in masks.complete}


@pytest.mark.parametrize(
    ("original", "labels", "effusion", "without_original"),
    [
        pytest.param(TRUTH, TRUTH, "model", "model", id="accepted"),
        pytest.param(TRUTH, LESS, "expert", "model", id="erased in part"),
        pytest.param(LESS, TRUTH, "expert", "expert", id="drawn further"),
        pytest.param(TRUTH, painted((TOP, Label.LEFT_LUNG)), "expert", "model", id="lung in place of fluid"),
        pytest.param(TRUTH, painted((FLUID, 0)), "expert", "expert", id="rejected"),
        pytest.param(TWO_PARTS, painted((APART, 0)), "model", "model", id="a part removed"),
        pytest.param(BOTH_SIDES, painted((SPOT, 0)), "model", "model", id="one of two rejected"),
        pytest.param(BOTH_SIDES, painted((TOP, 0), on=BOTH_SIDES), "model", "model", id="one of two redrawn"),
    ],
)
def test_a_structure_is_an_experts_only_if_no_outline_of_it_is_the_networks(
    original, labels, effusion, without_original
):
    findings, before = reviewed(original, labels), measure(VOLUME, original)
    for known, expected in ((original, effusion), (None, without_original)):
        masks = reviewed_masks(VOLUME.grid, labels, findings, known, before)
        assert labellers(masks) == {"lung": "model", "effusion": expected}


def test_lungs_are_an_experts_once_both_are_redrawn_and_not_when_fluid_is_painted_over_them():
    for label, expected in ((0, "expert"), (Label.LEFT_EFFUSION, "model")):
        labels = painted((SPOT, label and Label.RIGHT_EFFUSION), (APART, label))
        masks = reviewed_masks(VOLUME.grid, labels, reviewed(TRUTH, labels), TRUTH, measure(VOLUME, TRUTH))
        assert labellers(masks)["lung"] == expected


def test_a_side_that_is_not_assessed_is_not_learnt_as_dry():
    findings = measure(VOLUME, TRUTH)
    findings = replace(findings, right=replace(findings.right, effusion_status=Status.NOT_ASSESSED))
    assert labellers(reviewed_masks(VOLUME.grid, TRUTH, findings, TRUTH, findings)) == {"lung": "model"}


def add_reviewed(node, folder):
    return pleura("data", "add-reviewed", "--out", folder, "--data-dir", node.settings.data_dir)


def test_one_command_adds_what_was_reviewed_once_and_keeps_the_patients_keys(tmp_path):
    node, dataset = SteppedNode(tmp_path / "node"), Dataset(tmp_path / "ours")

    add = partial(add_reviewed, node, dataset.folder)

    def effusions():
        return {case.id: case.labelled[Structure.EFFUSION] for case in dataset.cases()}

    # An expert has drawn the first study elsewhere, and a manifest gave its patient another name.
    images = chest(PatientID="MRN-7", **same_study())
    (folder := tmp_path / "export").mkdir()
    for number, each in enumerate([*images, drawn_seg(images, {"Left pleural effusion": FLUID})]):
        (folder / f"{number}.dcm").write_bytes(encoded(each))
    (folder / "cases.csv").write_text("id,patient\nMRN-7,subject 1\n")
    pleura("data", "import", folder, "--out", dataset.folder)
    (imported,) = dataset.cases()

    for each in (images, *(chest(PatientID=patient) for patient in ("mrn-7", "B", "C"))):
        node.run(each)
    assert "no newly reviewed study" in add().stdout
    for job_id in (1, 2, 3):
        accept(node, job_id)
    withdraw(node, 3)
    expire(node)
    first = add()
    assert ("Added 1 and refused 1" in first.stdout, "an expert's labels of it" in first.stderr) == (True, True)
    (added,) = [case for case in dataset.cases() if case != imported]
    assert (added.patient, effusions()[added.id]) == (imported.patient, "model")
    assert np.array_equal(dataset.load(added).labels, TRUTH)
    assert np.array_equal(dataset.load(added).values, VOLUME.hu)

    withdraw(node, 1)
    assert "no newly reviewed study" in add().stdout
    corrected = correct(node, 2, LESS)
    node.run()
    assert "Added 1" in add().stdout
    assert effusions() == {imported.id: "expert", added.id: "expert"}
    assert np.array_equal(dataset.load(added).labels, LESS)
    withdraw(node, corrected)
    assert f"results of {added.id};" in add().stdout


def test_a_case_follows_its_outlines_through_later_results(tmp_path):
    node = SteppedNode(tmp_path / "node", spool={"keep_reviewed_gb": 0, "min_free_gb": 0})
    add = partial(add_reviewed, node, tmp_path / "ours")
    node.run(chest())
    correct(node, 1, LESS)
    node.run()
    assert "Added 1" in add().stdout
    with node.database.write() as session:
        review.accept_and_verify(session, actions.get_job(session, 2), "jane", "tester")
    assert node.run()[1]["replaced_by"] == 3
    assert add().stdout == "The node has the images of no newly reviewed study.\n"

    correct(node, 3, painted((FLUID, 0)))
    node.run()
    expire(node)
    assert "replaced the results of" in add().stdout


def test_an_erasure_names_the_data_set_and_a_job_number_that_comes_again_is_another_case(tmp_path):
    folder, node = tmp_path / "ours", SteppedNode(tmp_path / "node")
    node.run(chest(PatientID="A"))
    accept(node, 1)
    add_reviewed(node, folder)
    (erased,) = Dataset(folder).cases()
    assert f"data set {folder};" in pleura("jobs", "erase", 1, "--yes", "--data-dir", tmp_path / "node").stdout

    node.database.close()
    shutil.rmtree(tmp_path / "node")  # As when an empty backup is restored.
    node = SteppedNode(tmp_path / "node")
    node.run(chest(PatientID="B"))
    accept(node, 1)
    said = add_reviewed(node, folder).stdout
    assert ("Added 1" in said, f"results of {erased.id};" in said, "ours.sources.jsonl" in said) == (True, True, True)
