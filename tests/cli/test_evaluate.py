from dataclasses import replace

import numpy as np
import pytest
from safetensors.torch import save

from pleura.nets.architectures import build
from pleura.nets.card import Preprocessing
from pleura.nets.labels import Structure
from pleura.nets.registry import Registry
from pleura.nets.segmenter import Segmenter
from pleura.node.findings import uncertainty
from pleura.train.dataset import Case, Dataset, Labeller, Scan
from pleura.train.source_key import SourceKey
from tests.cli.versions import Phantoms, add_version, pleura, rows

DRY_SIDE_ALARMS = "False alarms of fluid or gas on dry sides"


@pytest.fixture
def data(tmp_path, models_dir, monkeypatch):
    return Phantoms(tmp_path / "data").stand_in_for_the_networks(monkeypatch)


def scores(out, structure="effusion", side="both"):
    return {
        row["case"]: row for row in rows(out / "scores.csv") if (row["structure"], row["side"]) == (structure, side)
    }


def counts(out):
    return {row["What"]: (int(row["Count"]), int(row["Of"])) for row in rows(out / "detection.csv")}


def test_the_shipped_weights_are_scored_through_the_segmenter(tmp_path):
    true_ml = Phantoms(tmp_path / "data").add("one", 60)
    assert pleura("evaluate", tmp_path / "data", "--out", tmp_path).exit_code == 0
    assert 0.7 < float(scores(tmp_path, "lung")["one"]["dice"]) < 1
    assert float(scores(tmp_path)["one"]["labelled_ml"]) == pytest.approx(true_ml, rel=1e-5)
    page = (tmp_path / "report.html").read_text()
    assert page.count('src="data:image/png') == page.count("src=") == 4


def test_a_report_names_the_cases_sources_only_on_request(data, tmp_path):
    data.add("a")
    SourceKey(data.folder).add(Dataset(data.folder).cases()[0], {"patient_id": "MRN-7"})
    for options, files in ((["--sources"], {"report.html", "case_sources.csv"}), ([], set())):
        done = pleura("evaluate", data.folder, "--out", tmp_path / "out", *options)
        assert {path.name for path in (tmp_path / "out").iterdir() if b"MRN-7" in path.read_bytes()} == files
        assert ("MRN-7" in done.stdout) == bool(files)


def test_each_case_is_scored_by_the_fold_that_never_saw_it_and_the_rest_are_left_out_with_the_reason(data, tmp_path):
    data.add("a")
    data.add("b")
    data.add("a-again", patient="a")
    data.add("c")
    data.add("d", effusion="model")
    data.add("e", effusion=None)
    add_version("fold0", saw="bc")
    add_version("fold1", saw="ac", mistake="half")
    shown = pleura("evaluate", data.folder, "--effusion", "fold0,fold1", "--out", tmp_path).stdout
    scored = {case: (row["version"], float(row["dice"])) for case, row in scores(tmp_path).items() if row["dice"]}
    assert scored == {"a": ("fold0", 1), "a-again": ("fold0", 1), "b": ("fold1", pytest.approx(2 / 3, abs=0.03))}
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    for reason in ("the weights were trained on this patient 1 c", "model-labelled 1 d", "not labelled 1 e"):
        assert f"effusion {reason}" in lines
    dice = next(
        row for row in rows(tmp_path / "summary.csv") if (row["Structure"], row["Measure"]) == ("effusion", "Dice")
    )
    assert (dice["n"], dice["Patients"]) == ("3", "2")


@pytest.mark.parametrize(("voxels", "alarms"), [(30, 0), (100, 1)])
def test_false_alarms_start_at_the_smallest_reported_volume_and_seen_patients_count_apart(
    data, tmp_path, voxels, alarms
):
    data.add("seen", 0, lung="model", effusion="model")
    data.add("unseen", 0, lung="model", effusion="model")
    data.add("unsure", 0, lung="model", effusion=None)
    add_version("eager", saw=["seen"], mistake=voxels)
    result = pleura("evaluate", data.folder, "--effusion", "eager", "--out", tmp_path)
    assert "No case has a score" in result.stderr
    assert counts(tmp_path)["False alarms in fluid-free cases, unseen patients"] == (alarms, 1)
    assert counts(tmp_path)["False alarms in fluid-free cases, patients seen in training"] == (alarms, 1)


@pytest.mark.parametrize(
    ("mistake", "count"), [("swap", "with a swapped side"), ("nothing", "that the node would refuse")]
)
def test_a_swap_or_a_refusal_is_counted_and_scores_zero(data, tmp_path, mistake, count):
    data.add("a")
    add_version("wrong", "lung", mistake=mistake)
    pleura("evaluate", data.folder, "--lung", "wrong", "--out", tmp_path)
    assert counts(tmp_path)[f"Cases {count}"] == (1, 1)
    assert counts(tmp_path)["Sides with 50 mL or more, found"] == (0, 1)
    assert scores(tmp_path, "lung")["a"]["dice"] == "0"


def test_a_guided_structure_is_scored_only_where_the_anatomy_version_never_saw_the_patient(data, tmp_path):
    for name in "abc":
        data.add(name)
    add_version("anatomy0", "anatomy", saw="bc")
    add_version("anatomy1", "anatomy", saw="ac")
    add_version("guided", guided=True)
    pleura("evaluate", data.folder, "--anatomy", "anatomy0,anatomy1", "--effusion", "guided", "--out", tmp_path)
    guides = {case: row["version"] for case, row in scores(tmp_path, "pneumothorax").items()}
    assert guides == {"a": "anatomy0", "b": "anatomy1", "c": "anatomy0"}
    for structure in ("lung", "effusion"):
        found = {case: (row["seen"], row["dice"]) for case, row in scores(tmp_path, structure).items()}
        assert found == {"a": ("no", "1"), "b": ("no", "1"), "c": ("yes", "")}
    assert counts(tmp_path)[f"{DRY_SIDE_ALARMS}, unseen patients"] == (0, 2)
    assert counts(tmp_path)[f"{DRY_SIDE_ALARMS}, patients seen in training"] == (0, 1)


def test_a_false_alarm_counts_on_the_dry_side_of_a_patient_with_fluid(data, tmp_path):
    data.add("wet", effusion="model")
    data.add("dry", 0)
    data.add("unsure", 0, effusion=None)
    add_version("eager", mistake="fluid")
    shown = pleura("evaluate", data.folder, "--effusion", "eager", "--out", tmp_path).stdout
    assert counts(tmp_path)[f"{DRY_SIDE_ALARMS}, unseen patients"] == (2, 3)
    assert counts(tmp_path)["False alarms in fluid-free cases, unseen patients"] == (1, 1)
    assert "wet right (effusion 97 mL)" in shown


def test_gas_is_a_false_alarm_only_where_the_labels_say_that_there_is_none(data, tmp_path):
    data.add("checked", pneumothorax="model")
    data.add("unchecked")
    add_version("gassy", "anatomy", mistake="gas")
    add_version("guided", guided=True)
    pleura("evaluate", data.folder, "--anatomy", "gassy", "--effusion", "guided", "--out", tmp_path)
    assert counts(tmp_path)[f"{DRY_SIDE_ALARMS}, unseen patients"] == (1, 2)
    assert counts(tmp_path)["False alarms of gas on gas-free sides, unseen patients"] == (1, 2)
    assert counts(tmp_path)["Gas reported on sides whose gas is not labelled"] == (1, 2)
    assert "unchecked right pneumothorax: 97 mL" in (tmp_path / "report.html").read_text()


def test_a_dry_side_that_is_not_assessed_counts_only_if_the_scan_covers_it(data, tmp_path):
    data.add("whole", 0)
    data.add("half", 0, cut=16)
    add_version("doubting", mistake="doubt")
    pleura("evaluate", data.folder, "--effusion", "doubting", "--out", tmp_path)
    assert scores(tmp_path, side="left")["half"]["status"] == "not_assessed"
    assert counts(tmp_path)["Covered dry sides not assessed, unseen patients"] == (1, 2)
    assert counts(tmp_path)[f"{DRY_SIDE_ALARMS}, unseen patients"] == (0, 4)


@pytest.mark.parametrize(
    ("range_ml", "holds", "narrow"),
    [
        (lambda ml: (0.8 * ml, 1.2 * ml), 1, 1),
        (lambda ml: (0.7 * ml, 1.3 * ml), 1, 0),
        (lambda ml: (1.1 * ml, 1.2 * ml), 0, 1),
    ],
)
def test_a_range_should_hold_the_expert_s_volume_and_be_narrow(data, tmp_path, monkeypatch, range_ml, holds, narrow):
    monkeypatch.setattr(uncertainty, "effusion_range_ml", lambda volume_ml, *_: range_ml(volume_ml))
    true_ml = data.add("a")
    data.add("model-labelled", effusion="model")
    pleura("evaluate", data.folder, "--out", tmp_path)
    assert counts(tmp_path)["Ranges that hold the expert's volume"] == (holds, 1)
    assert counts(tmp_path)["Ranges no wider than 50% of the volume or 70 mL"] == (narrow, 1)
    left = scores(tmp_path, side="left")["a"]
    assert (float(left["range_low_ml"]), float(left["range_high_ml"])) == pytest.approx(range_ml(true_ml), abs=0.1)


def test_two_versions_are_compared_on_the_patients_that_neither_saw(data, tmp_path):
    for name, fluid_mm in zip("abcde", (30, 40, 50, 60, 70), strict=True):
        data.add(name, fluid_mm)
    add_version("new", saw="a")
    add_version("old", saw="b", mistake="half")
    pleura("evaluate", data.folder, "--effusion", "new", "--against", "old", "--out", tmp_path)
    dice = rows(tmp_path / "comparison.csv")[0]
    assert (dice["Measure"], dice["New"], dice["Patients"]) == ("Effusion Dice", "1", "3")
    assert float(dice["Change"]) == pytest.approx(1 / 3, abs=0.03)
    assert float(dice["p"]) < 0.01


def test_stability_is_measured_on_cases_with_enough_fluid(data, tmp_path, monkeypatch):
    def by_threshold(_, volume):
        left = volume.grid.positions_mm(0, 0, np.arange(volume.grid.columns))[:, 0] > 0
        return np.select([abs(volume.hu + 750) < 150, (abs(volume.hu - 8) < 15) & left], [1 + left, 4]).astype(np.uint8)

    monkeypatch.setattr(Segmenter, "__call__", by_threshold)
    data.add("wet", effusion="model")
    data.add("dry", 0)
    pleura("evaluate", data.folder, "--stability", "--out", tmp_path)
    moved = {row["Scan"]: float(row["Lung (%)"]) for row in rows(tmp_path / "stability.csv") if row["Case"] == "wet"}
    assert len(moved) == len(rows(tmp_path / "stability.csv")) == 7
    assert moved["Tighter field"] == 0
    assert moved["Wider field"] != 0
    largest = next(row for row in rows(tmp_path / "largest_changes.csv") if row["Structure"] == "lung")
    assert float(largest["Change (%)"]) == moved[largest["Scan"]] == max(moved.values(), key=abs)


def test_a_version_for_pictures_is_scored_on_pictures_and_never_promoted(data, tmp_path):
    card = Registry().card("lung-1")
    architecture = card.architecture | {"inputs": 1, "outputs": 1}
    flat = replace(
        card, version="flat", architecture=architecture, preprocessing=Preprocessing(None, (0,), ((0, 255),), 32)
    )
    state = build(architecture).state_dict()
    Registry().add(flat, save({key: (0 * value + key.endswith("bias")).contiguous() for key, value in state.items()}))
    mask = np.zeros((1, 40, 50), np.uint8)
    mask[:, :10] = 1
    Dataset(data.folder).add(Case("x", "x", {Structure.LUNG: Labeller.EXPERT}), Scan(np.int16(mask * 200), mask, None))
    data.add("ct")
    shown = pleura("evaluate", data.folder, "--lung", "flat", "--out", tmp_path).stdout
    assert float(scores(tmp_path, "lung")["x"]["iou"]) == 0.25  # It calls every pixel lung.
    assert "CT, and the weights are for pictures" in shown
    assert "2D pictures" in pleura("models", "promote", "flat", "--force").stderr


def test_a_damaged_case_is_named_and_the_others_are_scored(data, tmp_path):
    data.add("a")
    data.add("b")
    (data.folder / "a.npz").write_bytes(b"PK\x03\x04 cut short")
    assert "a.npz" in pleura("evaluate", data.folder, "--out", tmp_path).stdout
    assert list(scores(tmp_path)) == ["b"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--lung", "fluid"], "give it as --effusion"),
        (["--effusion", "absent"], "no model version"),
        (["--case", "z*"], "has no case z*"),
        (["--effusion", "fluid", "--against", "fluid"], "with itself"),
        (["--anatomy", "fluid"], "give it as --effusion"),
        (["--anatomy", "guide", "--lung", "lung-1", "--effusion", "fluid"], "guide would never run"),
        ([], "No case has a score"),
    ],
)
def test_what_cannot_be_evaluated_is_refused_with_its_cause(data, options, cause):
    data.add("a", lung=None, effusion=None)
    add_version("fluid")
    add_version("guide", "anatomy")
    result = pleura("evaluate", data.folder, *options)
    assert (result.exit_code, cause in result.stderr) == (3, True)
