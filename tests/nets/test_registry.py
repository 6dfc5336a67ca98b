import json
from dataclasses import replace

import pytest

from pleura.nets.card import Preprocessing
from pleura.nets.labels import Task
from pleura.nets.model import Model
from pleura.nets.registry import SHIPPED, ModelError, Registry

LUNG = Task.LUNG


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path)


def add_copy(registry, version, **changes):
    shipped = registry.current(LUNG)
    return registry.add(replace(shipped, version=version, **changes), registry.weights(shipped.version))


def test_every_shipped_version_loads_and_is_small(registry):
    assert {card.structure for card in registry.cards()} == set(Task)
    for card in registry.cards():
        assert Model.load(registry, card.version, "cpu").card == card
        assert "non-commercial" in card.terms
        assert (SHIPPED / card.version / "weights.safetensors").stat().st_size < 8 * 2**20


def test_rollback_undoes_promotions_one_by_one(registry):
    shipped = registry.current(LUNG)
    first, second = add_copy(registry, "first"), add_copy(registry, "second")
    assert registry.current(LUNG) == shipped
    for version in ("first", "second", "second"):
        registry.promote(version)
    assert Registry(registry.folder).current(LUNG) == second
    assert [registry.rollback(LUNG), registry.rollback(LUNG)] == [first, shipped]
    with pytest.raises(ModelError, match="nothing to roll back"):
        registry.rollback(LUNG)


@pytest.mark.parametrize(
    ("name", "cause"), [("taken", "never change"), ("../outside", "can't name"), ("", "can't name")]
)
def test_a_name_that_is_taken_or_unsafe_is_refused(registry, name, cause):
    add_copy(registry, "taken")
    with pytest.raises(ModelError, match=cause):
        add_copy(registry, name)


def test_damaged_weights_are_neither_loaded_nor_promoted(registry):
    add_copy(registry, "mine")
    path = registry.path("mine") / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-4] + b"\1\2\3\4")
    with pytest.raises(ModelError, match="damaged"):
        Model.load(registry, "mine")
    with pytest.raises(ModelError, match="damaged"):
        registry.promote("mine")


def test_a_card_from_a_later_release_is_refused(registry):
    add_copy(registry, "mine")
    path = registry.path("mine") / "card.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 4}))
    with pytest.raises(ModelError, match="format 4"):
        registry.card("mine")


def test_a_model_of_pictures_cannot_be_promoted(registry):
    add_copy(registry, "flat", preprocessing=Preprocessing(spacing_mm=None, picture_size=256))
    with pytest.raises(ModelError, match="2D pictures"):
        registry.promote("flat")


def test_the_shipped_weights_stay_under_30_mb():
    assert sum(path.stat().st_size for path in SHIPPED.glob("*/*")) < 30e6
