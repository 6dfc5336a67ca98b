"""The command that reruns the papers' tables, on generated data that poses as expert-labelled."""

import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import typer
from PIL import Image
from scipy import stats
from typer.testing import CliRunner

from bench.papers import costs, swin, tables
from bench.papers.__main__ import HERE, main
from bench.papers.claims import gain
from bench.papers.plan import Plan, Size
from bench.papers.published import CHEST_CT, DICE, EFFUSION_ROWS, LUNG_CT, LUNG_ROWS, MSDC_AM, PRETRAINED
from bench.papers.results import RUNS, Result, Stage, read_lines, select
from bench.papers.runner import Runner
from pleura.nets.architectures import SIZES
from pleura.nets.labels import Structure
from pleura.nets.patient_keys import patient_key
from pleura.nets.phantom import chest_phantom
from pleura.train import validation
from pleura.train.dataset import Case, Dataset, Labeller, Scan

PAGE = HERE.parents[1] / "docs/papers.md"


def papers(*arguments):
    app = typer.Typer()
    app.command()(main)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def tiny_networks(monkeypatch):
    for family in ("msdc-am", "dbif"):
        monkeypatch.setitem(SIZES["compact"], family, {"widths": (8, 8), "stride": 4})


def write_pictures(folder, count):
    volume, labels = chest_phantom(0, shape=(24, 64, 64), spacing_mm=(10.0, 6.0, 6.0))
    for part, planes in (("images", (volume.hu + 1024) // 12), ("masks", 255 * np.isin(labels, (1, 2)))):
        (folder / part).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(planes[9 + index].astype(np.uint8)).save(folder / part / f"p{index}.png")


def test_one_command_fills_the_page_and_run_again_trains_nothing(tmp_path, monkeypatch, tiny_networks):
    monkeypatch.setattr(costs, "SIDE", 32)
    monkeypatch.setattr(costs, "SIZES", ["compact"])
    monkeypatch.setattr(validation, "SAMPLES", 1)
    write_pictures(tmp_path / "data/montgomery", 5)
    page = Path(shutil.copy(PAGE, tmp_path))
    options = ["--budget=0", "--seeds=1", "--work", tmp_path / "work", "--results", tmp_path, "--page", page]

    assert papers(tmp_path / "data", *options).exit_code == 0
    results = read_lines(tmp_path / RUNS, Result)
    ablation, (best,) = select(results, stage=Stage.TABLE), select(results, stage=Stage.BEST)
    assert [each.row for each in ablation] == list(LUNG_ROWS)
    assert (best.row, best.cases) == (MSDC_AM, ablation[-1].cases)
    assert f"| U-Net | 0.962 | {ablation[0].mean('dice'):.4f} |" in page.read_text()
    assert "+ MSDC + AM" in (tmp_path / "papers-curves.svg").read_text()

    monkeypatch.delattr("pleura.train.run.fit")
    assert papers(tmp_path / "data", *options).exit_code == 0
    assert read_lines(tmp_path / RUNS, Result) == results


def test_an_effusion_row_scores_each_expert_patient_once_with_weights_that_never_saw_them(tmp_path, tiny_networks):
    for seed, labeller in enumerate([Labeller.MODEL, *[Labeller.EXPERT] * 3]):
        volume, labels = chest_phantom(seed, shape=(12, 48, 48), spacing_mm=(3.0, 3.0, 3.0), left_fluid_mm=20 * seed)
        case = Case(f"case{seed}", patient_key(f"case{seed}"), dict.fromkeys(Structure, labeller))
        Dataset(tmp_path / "data" / CHEST_CT).add(case, Scan(volume.hu, labels, volume.grid))
    runner = Runner(tmp_path, torch.device("cpu"))

    base, *folds = map(runner.finish, Plan(Size.COMPACT, budget=0, seeds=1).effusion("UNet++"))

    assert not base.cases
    assert sorted(case for fold in folds for case in fold.cases) == ["case1", "case2", "case3"]
    seen = {
        card.recipe["fold"]: card.data.patients
        for card in runner.registry.cards()
        if card.version[:14] == "chest-ct-table"
    }
    for fold in folds:
        assert len(seen[fold.fold]) == 3
        assert patient_key(fold.cases[0]) not in seen[fold.fold]


@pytest.mark.parametrize("better", [MSDC_AM, PRETRAINED[MSDC_AM]])
def test_the_longer_runs_take_the_encoder_that_did_better_on_the_validation_cases(better):
    plan = Plan(Size.COMPACT, budget=1, seeds=2, resnet=Path("resnet"))
    trials = list(plan.best_effort(LUNG_CT, lambda trial: SimpleNamespace(validation_dice=trial.row == better)))
    assert [(each.row, each.fold) for each in trials] == [(better, fold) for fold in range(5)]
    assert trials[0].recipe.encoder_weights == (None if better == MSDC_AM else "resnet")


def test_effusion_scores_are_pooled_by_volume():
    scores = {"dice": [0.9, 0.0], "labelled_ml": [100, 50], "reported_ml": [100, 0]}
    measured = select(read_lines(HERE / "measured" / RUNS, Result), data=CHEST_CT, stage=Stage.TABLE, seed=0, fold=0)
    table = tables.effusion([replace(each, scores=scores) for each in measured])
    assert "| U-Net | 0.831 | 0.720 | 0.720 | 0.562 | 0.900 | 0.600 | 0.450 |" in table


def test_the_page_shows_the_stored_results(tmp_path):
    page = tmp_path / PAGE.name
    page.write_text(PAGE.read_text().replace("| U-Net | 0.9", "| U-Net | 0.1"))
    assert papers("--page", page).exit_code == 0
    assert page.read_text() == PAGE.read_text()


def test_a_folder_without_the_data_is_wrong_usage(tmp_path):
    assert papers(tmp_path).exit_code == 2


@pytest.mark.parametrize(
    ("seeds", "verdict"),
    [
        ([0.90, 0.91], "appears"),
        ([0.81, 0.82], "within the noise"),
        ([0.79, 0.80], "doesn't appear"),
        ([0.70, 0.71], "reversed"),
    ],
)
def test_a_gain_is_judged_against_the_noise_between_seeds(seeds, verdict):
    found = gain({"without": [0.80, 0.81], "with": seeds}, "without", "with")
    interval = stats.ttest_ind(seeds, [0.80, 0.81]).confidence_interval()
    assert (found.value - found.margin, found.value + found.margin) == pytest.approx(interval)
    assert found.verdict == verdict


def test_one_seed_confirms_no_gain():
    assert gain({"without": [0.5], "with": [0.9]}, "without", "with").verdict == "noise unknown"


def test_the_paper_size_takes_the_published_schedules():
    trials = [each for data in DICE for each in Plan(Size.PAPER, 1, 1, Path("resnet")).trials(data, finish=None)]
    assert len(trials) == 3 * len(LUNG_ROWS) + 2 * 4 + 3 * len(EFFUSION_ROWS)
    settings = {(t.data, t.recipe.network["size"], t.recipe.schedule.epochs, t.recipe.schedule.fields) for t in trials}
    assert settings == {
        ("lung-ct-2d", "paper", 400, ((512, 512),)),
        ("montgomery", "paper", 400, ((256, 256),)),
        ("jsrt", "paper", 400, ((256, 256),)),
        ("chest-ct", "paper", 200, ((512, 512),)),
    }


def test_swin_unet_has_the_published_size_and_keeps_the_shape_of_a_field():
    pytest.importorskip("monai", reason="needs the extra `papers`")
    with torch.device("meta"):
        assert costs.parameters(swin.SwinUNet(swin.SwinConfig())) == pytest.approx(27.2e6, rel=0.01)
    assert swin.SwinUNet(swin.SwinConfig(3, 2, (8, 16), 8, 4))(torch.zeros(1, 3, 24, 40)).shape == (1, 2, 24, 40)
