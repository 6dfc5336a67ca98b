"""Guidance and agreement, with stand-ins for the networks that read their answers from the voxels' values."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pleura.nets.anatomy import CONTENTS
from pleura.nets.card import Preprocessing
from pleura.nets.labels import Label, Structure, Task
from pleura.nets.segmenter import label_volume
from pleura.nets.volume import Grid, Volume

TISSUE, LUNG, GAS, FLUID, MASS, CYST, FAINT = 200, -700, -1000, 0, -100, -200, -300
GRID = Grid.from_affine([[0, 0, 3, -150], [0, 3, 0, 0], [3, 0, 0, 0]], (30, 50, 100))


def near(hu, *values):
    return sum((hu - value).abs() < 50 for value in values) > 0


class AnatomyModel:
    """It takes a mass for airless lung, and faint fluid for fluid."""

    device, network = "cpu", SimpleNamespace(multiple=8)
    card = SimpleNamespace(structure=Task.ANATOMY, preprocessing=Preprocessing((3.0, 3.0, 3.0)))

    def logits(self, hu):
        values = dict(zip(CONTENTS, [[LUNG], [MASS], [FLUID, FAINT], [GAS]], strict=True))
        contents = [20.0 * near(hu, *values[each]) for each in CONTENTS]
        return torch.cat([torch.full_like(hu, 10), *contents, (torch.arange(100) - 49.5).expand_as(hu)], 1)


class SliceModel:
    device, network = "cpu", SimpleNamespace(multiple=8)

    def __init__(self, task, *values):
        self.card = SimpleNamespace(structure=task, guided=True, preprocessing=Preprocessing((3.0, 3.0, 3.0)))
        self.values, self.slices = values, 0

    def run_batch(self, hu, slices):
        self.slices += len(slices)
        return torch.where(near(hu[slices], *self.values), 9.0, -9.0)[:, None]


@pytest.fixture
def hu():
    chest = np.full(GRID.shape, TISSUE, np.int16)
    chest[5:25, 10:40, 10:45] = chest[5:25, 10:40, 55:90] = LUNG
    return chest


@pytest.fixture
def effusion():
    """It takes masses and cysts for fluid, and misses faint fluid."""
    return SliceModel(Task.EFFUSION, FLUID, MASS, CYST)


def segment(hu, effusion):
    return label_volume(Volume(hu, GRID), [AnatomyModel(), SliceModel(Task.LUNG, LUNG, GAS), effusion])


def test_fluid_that_both_networks_see_is_an_effusion_on_its_side(hu, effusion):
    hu[8:14, 33:40, 55:90] = FLUID
    labels = segment(hu, effusion)
    assert np.array_equal(labels == Label.LEFT_EFFUSION, hu == FLUID)
    assert np.array_equal(labels[..., :50] == Label.RIGHT_LUNG, hu[..., :50] == LUNG)
    assert effusion.slices <= 12


def test_a_dry_chest_costs_the_effusion_network_nothing(hu, effusion):
    assert set(np.unique(segment(hu, effusion))) == {0, Label.RIGHT_LUNG, Label.LEFT_LUNG}
    assert effusion.slices == 0


def test_what_lies_outside_the_cavity_is_never_fluid(hu, effusion):
    hu[8:14, 33:40, 55:90], hu[8:14, 0:6, 60:80] = FLUID, CYST
    assert not segment(hu, effusion)[hu == CYST].any()


@pytest.mark.parametrize("seen_by_one", [MASS, FAINT])
def test_a_part_that_only_one_network_sees_is_a_possible_effusion(hu, effusion, seen_by_one):
    hu[8:14, 33:40, 10:45], hu[18:24, 33:40, 10:45] = FLUID, seen_by_one
    labels = segment(hu, effusion)
    assert np.array_equal(labels == Label.RIGHT_EFFUSION, hu == FLUID)
    assert np.array_equal(labels == Label.RIGHT_POSSIBLE_EFFUSION, hu == seen_by_one)


def test_pleural_gas_is_never_lung(hu, effusion):
    hu[5:25, 10:16, 55:90] = GAS
    assert np.array_equal(segment(hu, effusion) == Structure.PNEUMOTHORAX.labels[1], hu == GAS)
