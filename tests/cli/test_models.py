import json
import shutil

import pytest

from pleura.nets.labels import Structure
from pleura.nets.registry import Registry
from tests.cli.versions import Phantoms, add_version, pleura

pytestmark = pytest.mark.usefixtures("models_dir")


@pytest.fixture
def data(tmp_path, monkeypatch):
    data = Phantoms(tmp_path / "data").stand_in_for_the_networks(monkeypatch)
    data.add("wet")
    data.add("dry", 0, effusion="model")
    return data


def current():
    return Registry().current(Structure.EFFUSION).version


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
    assert pleura("models", "promote", shipped, "--force").exit_code == 0
    assert current() == shipped
