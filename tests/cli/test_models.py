import json
import re
import shutil
from dataclasses import replace

import pytest

from pleura.nets.labels import Task
from pleura.nets.registry import Registry
from pleura.train.dataset import Dataset
from pleura.train.evaluation import promotion
from tests.cli.versions import Phantoms, add_version, pleura

pytestmark = pytest.mark.usefixtures("models_dir")


@pytest.fixture
def data(tmp_path, monkeypatch):
    """One patient of each kind, which is taken to be enough."""
    monkeypatch.setattr(promotion, "FEWEST_PATIENTS", 1)
    data = Phantoms(tmp_path / "data").stand_in_for_the_networks(monkeypatch)
    data.add("wet")
    data.add("dry", 0, effusion="model")
    return data


def current():
    return Registry().current(Task.EFFUSION).version


def test_a_version_that_is_no_worse_is_promoted_and_rollback_undoes_it(data):
    shipped = current()
    add_version("mine")
    assert pleura("models", "promote", "mine", "--on", data.folder).exit_code == 0
    assert current() == "mine"
    assert "current" in next(line for line in pleura("models", "list").stdout.splitlines() if line.startswith("mine"))
    assert shipped in pleura("models", "rollback", "effusion").stdout
    assert current() == shipped
    assert pleura("models", "rollback", "effusion").exit_code == 3


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        ({"mistake": "half"}, "mean Dice falls from 1.000 to 0.6"),
        ({"mistake": 100}, "false alarms rise from 0 to 1"),
        ({"mistake": "swap"}, "cases with a swapped side rise from 0 to 2"),
        ({"mistake": "doubt"}, "covered dry sides not reported as dry rise from 0 to 2"),
        ({"saw": ["wet"]}, "can't be compared"),
    ],
)
def test_a_worse_or_untested_version_is_promoted_only_by_force(data, version, cause):
    add_version("mine", **version)
    refused = pleura("models", "promote", "mine", "--on", data.folder)
    assert (refused.exit_code, cause in refused.stderr) == (3, True)
    assert "--on DATASET" in pleura("models", "promote", "mine").stderr
    assert current() != "mine"
    assert pleura("models", "promote", "mine", "--force").exit_code == 0
    assert current() == "mine"


def test_too_few_patients_promote_nothing_and_what_is_missing_is_named(tmp_path, monkeypatch):
    data = Phantoms(tmp_path / "data").stand_in_for_the_networks(monkeypatch)
    data.add("wet")
    data.add("wet-again", patient="wet")
    data.add("accepted", effusion="model")
    data.add("dry-and-seen", 0)
    add_version("mine", saw=["dry-and-seen"])
    refused = pleura("models", "promote", "mine", "--on", data.folder)
    assert (refused.exit_code, "is worse" in refused.stderr) == (3, False)
    assert "50 mL of fluid or more on a side: 1 of the 10" in refused.stderr
    assert "labelled free of fluid: 0 of the 10" in refused.stderr
    assert current() != "mine"


def test_a_gain_that_may_be_chance_promotes_nothing(data):
    data.add("wetter", 60)
    add_version("flawed", mistake="half")
    Registry().promote("flawed")
    add_version("mine")
    # The current version now errs in one of the two patients alone.
    wet = next(iter(data.truths.values()))
    wet[::2][wet[::2] == 4] = 2
    stored = Dataset(data.folder)
    case = next(each for each in stored.cases() if each.id == "wet")
    stored.add(case, replace(stored.load(case), labels=wet))
    refused = pleura("models", "promote", "mine", "--on", data.folder)
    assert re.search(r"Dice may fall by up to .* takes about \d+ such patients in place of 2", refused.stderr)
    assert current() == "flawed"


@pytest.fixture
def guided(data):
    for name, task in (("guide", "anatomy"), ("guided", "effusion")):
        add_version(name, task, guided=task != "anatomy")
        Registry().promote(name)
    return data


def test_an_anatomy_version_is_promoted_listed_and_rolled_back_like_the_others(guided):
    add_version("mine", "anatomy")
    shown = pleura("models", "promote", "mine", "--on", guided.folder).stdout
    assert ("Lung Dice" in shown, "Effusion Dice" in shown) == (True, True)
    assert "anatomy, current" in pleura("models", "show", "mine").stdout
    listed = {line.split()[0]: line for line in pleura("models", "list").stdout.splitlines() if line.strip()}
    assert ["current" in listed[name] for name in ("guide", "guided", "mine")] == [False, True, True]
    assert "guide is the anatomy version again" in pleura("models", "rollback", "anatomy").stdout


@pytest.mark.parametrize(
    ("version", "cause"),
    [
        ({"mistake": "half"}, "the effusion's mean Dice falls"),
        ({"mistake": "less lung"}, "the lung's mean Dice falls"),
        ({"mistake": "gas"}, "sides with gas that no label confirms rise from 0 to 2"),
        ({"saw": ["wet"]}, "no expert-labelled effusion"),
    ],
)
def test_an_anatomy_version_is_judged_by_all_that_is_reported_with_it(guided, version, cause):
    add_version("mine", "anatomy", **version)
    refused = pleura("models", "promote", "mine", "--on", guided.folder)
    assert (refused.exit_code, cause in refused.stderr) == (3, True)
    assert Registry().current(Task.ANATOMY).version == "guide"


def test_a_guided_version_is_compared_with_an_unguided_one_in_both_directions(guided):
    add_version("plain")
    assert pleura("models", "promote", "plain", "--on", guided.folder).exit_code == 0
    assert pleura("models", "promote", "guided", "--on", guided.folder).exit_code == 0
    assert current() == "guided"


def test_weights_that_really_find_nothing_are_refused(tmp_path):
    Phantoms(tmp_path / "data").add("wet", 60)
    add_version("blind", blind=True)
    assert "missed sides" in pleura("models", "promote", "blind", "--on", tmp_path / "data").stderr


def test_a_copied_version_is_imported_once_and_shown(tmp_path):
    copy = shutil.copytree(Registry().path(current()), tmp_path / "copy")
    assert pleura("models", "import", copy, "--name", "theirs").exit_code == 0
    assert "already here" in pleura("models", "import", copy, "--name", "theirs").stdout
    assert json.loads(pleura("models", "show", "theirs", "--json").stdout)["version"] == "theirs"
    assert Registry().card(current()).sha256 in pleura("models", "show", "theirs").stdout
    assert current() != "theirs"
    assert pleura("models", "import", copy, "--name", "../outside").exit_code == 3


def test_an_exported_version_names_no_patient_or_case_and_imports(tmp_path):
    card = Registry().card(current())
    assert pleura("models", "export", card.version, tmp_path / "out").exit_code == 0
    text = (tmp_path / "out/card.json").read_text()
    assert card.data.patients
    assert [name for name in (*card.data.patients, *card.metrics["cross_validation_dice"]) if name in text] == []
    assert pleura("models", "import", tmp_path / "out", "--name", "theirs").exit_code == 0
    assert Registry().weights("theirs") == Registry().weights(card.version)
    assert pleura("models", "export", "theirs", tmp_path / "out").exit_code == 3


def test_damaged_weights_are_neither_imported_nor_shown_nor_promoted():
    add_version("mine")
    folder = Registry().path("mine")
    (folder / "weights.safetensors").write_bytes(Registry().weights("mine")[:-1])
    for command in (["import", folder, "--name", "again"], ["show", "mine"], ["promote", "mine", "--force"]):
        result = pleura("models", *command)
        assert (result.exit_code, "damaged" in result.stderr) == (3, True)
    assert "again" not in Registry()


def test_force_replaces_a_current_version_whose_folder_is_gone():
    shipped = current()
    add_version("mine")
    Registry().promote("mine")
    shutil.rmtree(Registry().path("mine"))
    listed = pleura("models", "list")
    assert (shipped in listed.stdout, "mine is gone" in listed.stderr) == (True, True)
    assert pleura("models", "promote", shipped, "--force").exit_code == 0
    assert current() == shipped
