"""`pleura train`, as a user runs it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import load
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from typer.testing import CliRunner

from pleura.cli import app
from pleura.nets.labels import Structure
from pleura.nets.patient_keys import patient_key
from pleura.nets.phantom import chest_phantom
from pleura.nets.registry import Registry
from pleura.train.dataset import Case, Dataset, Labeller, Scan
from pleura.train.recipe import read_recipe
from pleura.train.run import Run
from tests.programs import wait_for

PROGRAMS = Path(sys.executable).parent
pytestmark = pytest.mark.usefixtures("models_dir")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("runs")


def train(runs, *arguments):
    result = CliRunner().invoke(app, ["train", *map(str, arguments), "--runs", str(runs)], catch_exceptions=False)
    return result.exit_code, result.output


def make_dataset(folder, pictures=False):
    """Phantoms that pose as expert-labelled, so that they are held out and scored."""
    for seed in range(4):
        volume, labels = chest_phantom(seed, shape=(24, 64, 64), spacing_mm=(10.0, 6.0, 6.0))
        scan = Scan(volume.hu, labels, volume.grid)
        if pictures:
            scan = Scan((volume.hu[12:13] + 1024) // 8, np.isin(labels[12:13], (1, 2)).astype(np.uint8), None)
        case = Case(f"case{seed}", patient_key(str(seed)), {Structure.LUNG: Labeller.EXPERT}, "Made up", "CC BY-NC")
        Dataset(folder).add(case, scan)
    return folder


def test_a_killed_run_resumes_to_the_same_weights(runs):
    def command(version):
        return [
            PROGRAMS / "pleura",
            "train",
            "smoke",
            "--set",
            "schedule={steps=45, checkpoint_steps=20}",
            "--runs",
            runs,
            "--version",
            version,
        ]

    subprocess.run(command("straight"), check=True)
    with subprocess.Popen(command("killed")) as process:
        wait_for(lambda: any((runs / "killed").glob("checkpoint-*.pt")))
        process.kill()
    assert "killed" not in Registry()
    logs_before = set((runs / "killed").glob("events*"))
    subprocess.run(command("killed"), check=True)

    assert Registry().card("killed").sha256 == Registry().card("straight").sha256
    (log,) = set((runs / "killed").glob("events*")) - logs_before
    resumed = EventAccumulator(str(log)).Reload().Scalars("loss")
    assert resumed[0].step > 20
    curves = EventAccumulator(str(runs / "straight")).Reload()
    assert curves.Scalars("loss")[-1].value < 0.85 * curves.Scalars("loss")[0].value
    assert "overlays" in curves.Tags()["images"]
    assert "loss weights/w1" in curves.Tags()["scalars"]


def test_two_processes_learn_from_the_samples_of_both(runs):
    def first_layer(processes):
        launch = [PROGRAMS / "torchrun", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={processes}"]
        command = [*launch, "--no-python", PROGRAMS / "pleura", "train", "smoke", "--runs", runs]
        changes = ["--set=schedule.steps=3", "--set=network.name='dbif'", "--set=loss='nested-hybrid'"]
        subprocess.run([*command, *changes, f"--version=by-{processes}"], check=True)
        return load(Registry().weights(f"by-{processes}"))["encoder.levels.0.0.conv.weight"]

    assert abs(first_layer(2) - first_layer(1)).max() > 1e-3  # far more than a count of threads can change


def test_cross_validation_of_a_fine_tune_scores_each_patient_once(runs, tmp_path):
    assert train(runs, "smoke", "--set", "schedule.steps=60", "--version", "base")[0] == 0
    arguments = ["smoke", "--data", make_dataset(tmp_path), "--from", "base", "--cross-validate", "--version", "tuned"]
    arguments += ["--set", "data={folds=2, phantoms=0}", "--set", "schedule.steps=10"]
    assert train(runs, *arguments)[0] == 0

    final, folds = Registry().card("tuned"), [Registry().card(f"tuned-fold{fold}") for fold in range(2)]
    assert (final.parent, final.data.sources, len(final.data.patients)) == ("base", {"Made up": "CC BY-NC"}, 4)
    assert "non-commercial" in final.terms
    assert sorted(final.metrics["cross_validation_dice"]) == [f"case{seed}" for seed in range(4)]
    assert min(final.metrics["cross_validation_dice"].values()) > 0.7
    for card in folds:
        assert not {patient_key(case[-1]) for case in card.metrics["held_out_dice"]} & set(card.data.patients)
    assert train(runs, *arguments)[0] == 0
    assert Registry().card("tuned") == final
    assert "never change" in train(runs, *arguments, "--set", "seed=5")[1]


@pytest.mark.parametrize("recipe", ["paper-msdc-am", "paper-dbif"])
def test_the_published_recipes_run_when_shrunk(runs, tmp_path, recipe):
    pictures = recipe == "paper-msdc-am"
    changes = ["structure='lung'", "network.widths=[8,8,8,8,8]", "schedule={epochs=1, batch=3, fields=[[32,32]]}"]
    changes.append("preprocessing.picture_size=32" if pictures else "preprocessing.spacing_mm=[60,10,10]")
    options = [f"--set={change}" for change in changes]
    status, output = train(runs, recipe, "--data", make_dataset(tmp_path, pictures), "--version", "v", *options)
    assert status == 0, output
    assert len(Registry().card("v").metrics["held_out_dice"]) == 1


def test_the_checkpoint_with_the_best_validation_dice_is_kept_across_a_resume(tmp_path):
    changes = ["network={size='compact', widths=[8,8]}", "preprocessing.picture_size=32", "data.validation=0.3"]
    changes.append("schedule={steps=8, checkpoint_steps=1, batch=16, fields=[[32,32]], learning_rate=0.1}")
    dataset = Dataset(make_dataset(tmp_path / "data", pictures=True))
    run = Run(read_recipe("paper-msdc-am", changes), dataset, 0, Registry())
    checks, weights = [], []

    def watch(step):
        checks.append(step.check.dice)
        weights.append(step.objective.network.head[0].weight.detach().numpy().copy())

    run.learn("v", tmp_path, torch.device("cpu"), watch)
    card = run.train("v", tmp_path, torch.device("cpu"), watch)  # which finds the last checkpoint

    best = max(range(8), key=lambda index: (checks[index], index))
    assert (len(checks), card.metrics["chosen_step"]) == (8, best + 1)
    assert np.array_equal(load(Registry().weights("v"))["head.0.weight"], weights[best])
    assert [len(cases) for cases in (run.training, run.validation, run.held_out)] == [2, 1, 1]
    assert run.validation[0].patient in card.data.patients  # so that no evaluation takes the patient for unseen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nonsense"], "no recipe 'nonsense'"),
        (["lung-base"], "name a data set"),
        (["smoke", "--from", "nobody"], "no model version"),
        (["smoke", "--cross-validate"], "patients that the parent never saw"),
        (["smoke", "--set", "schedule.learning_rate=1e30"], "diverged"),
        (["smoke", "--set", "data.validation=0.1"], "needs an expert-labelled patient"),
        (["smoke", "--fold", "9"], "no fold 9"),
        (["smoke", "--set", "network.depth=3"], "no setting 'depth'"),
        (["smoke", "--set", "schedule.fields=[[50,50]]"], "multiples of 16"),
    ],
)
def test_a_mistake_ends_with_its_cause(runs, arguments, cause):
    status, output = train(runs, *arguments)
    assert status == 3
    assert cause in output


def test_a_run_that_can_have_no_score_says_so_before_it_trains(runs, tmp_path):
    arguments = ["smoke", "--data", make_dataset(tmp_path), "--set=data.phantoms=0", "--set=schedule.steps=1"]
    assert "no score" not in train(runs, *arguments, "--all", "--version", "saw-all")[1]
    status, output = train(runs, *arguments, "--from", "saw-all", "--version", "v")
    assert (status, output.startswith("This run will have no score")) == (0, True)


def test_the_anatomy_network_is_fine_tuned_like_the_others(runs, tmp_path):
    labelled = dict.fromkeys((Structure.LUNG, Structure.EFFUSION), Labeller.EXPERT)
    for seed in range(3):
        volume, labels = chest_phantom(seed)
        Dataset(tmp_path).add(Case(f"c{seed}", patient_key(str(seed)), labelled), Scan(volume.hu, labels, volume.grid))
    changes = ["data.phantoms=0", "augmentation.simulated_chests=1", "schedule={steps=2, learning_rate=1e-4}"]
    status, output = train(runs, "anatomy", "--data", tmp_path, "--version", "v", *(f"--set={c}" for c in changes))
    assert status == 0, output
    card = Registry().card("v")
    assert card.parent == Registry().current("anatomy").version
    assert card.sha256 != Registry().card(card.parent).sha256
    assert min(card.metrics["held_out_dice"].values()) > 0.7
