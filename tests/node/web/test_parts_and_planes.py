"""The geometry behind the viewer, on random label maps and grids."""

from itertools import permutations

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pleura.nets.labels import Label
from pleura.nets.volume import AIR_HU, Grid, Volume
from pleura.node.findings.geometry import find_regions, indices_at, labels_at
from pleura.node.results.orientation import PLANES, DisplayOrientation
from pleura.node.web.viewer.parts import MOST_PARTS, Parts
from pleura.node.web.viewer.reformats import cut, patient_grids


def random_grid(random, axes=(0, 1, 2), shape=(9, 12, 14)):
    """Turned and mirrored, with a tilted gantry, uneven steps and oblong pixels."""
    turn = Rotation.from_rotvec(random.uniform(-20, 20, 3), degrees=True).as_matrix()
    onward, down, across = (turn[:, axes] * random.choice([-1, 1], 3)).T
    origins_mm = np.outer(random.uniform(2, 6, shape[0]).cumsum(), onward + 0.3 * down)
    return Grid(origins_mm, 2.5 * down, 2 * across, *shape[1:])


@pytest.mark.parametrize("seed", range(10))
def test_the_parts_are_those_of_scipy_and_what_is_left_has_the_measured_volume(seed):
    random = np.random.default_rng(seed)
    grid = random_grid(random, shape=(7, 9, 11))
    labels = random.choice([0, 1, 4], grid.shape, p=[0.8, 0.12, 0.08]).astype(np.uint8)
    parts = Parts(grid, labels)
    numbers = np.stack([parts.in_slice(index) for index in range(len(labels))])
    assert np.array_equal(parts.at(np.indices(grid.shape)), numbers)
    for label in (Label.RIGHT_LUNG, Label.LEFT_EFFUSION):
        expected, count = ndimage.label(labels == label, np.ones((3, 3, 3)))
        own = [part for part in parts.by_number.values() if part.label is label]
        assert len(set(zip(expected[expected > 0], numbers[expected > 0], strict=True))) == count == len(own)
        volumes_ml = [grid.volume_ml(numbers == part.number) for part in own]
        assert [part.volume_ml for part in own] == pytest.approx(sorted(volumes_ml, reverse=True))
        assert [part.is_removable for part in own] == [label is Label.LEFT_EFFUSION] + [True] * (count - 1)
    for part in parts.by_number.values():
        assert labels_at(numbers, indices_at(grid, *np.reshape(part.at_mm, (3, 1)))) == part.number

    removed = list(parts.by_number)[1::2]
    left = parts.label_map(without=removed)
    assert np.array_equal(left, np.where(np.isin(numbers, removed), 0, labels))
    measured = find_regions(Volume(left.astype(np.int16), grid), left)[Label.LEFT_EFFUSION]
    assert parts.slice_ml(Label.LEFT_EFFUSION, without=removed).sum() == measured.volume_ml


def test_countless_specks_share_the_last_part_and_none_is_lost():
    grid = random_grid(np.random.default_rng(0), shape=(16, 16, 16))
    labels = np.zeros(grid.shape, np.uint8)
    labels[::2, ::2, ::2] = Label.LEFT_EFFUSION
    parts = Parts(grid, labels)
    assert len(parts.by_number) == MOST_PARTS
    assert np.array_equal(parts.label_map(without=()), labels)


@pytest.mark.parametrize("axes", list(permutations(range(3))))
def test_a_reformat_shows_each_place_where_it_lies_in_the_patient(axes):
    """The HU rise linearly in space, so they tell from which position each pixel was taken."""
    random = np.random.default_rng(axes)
    source, slope = random_grid(random, axes), np.array([7, -11, 5])
    at_mm = source.positions_mm(*np.indices(source.shape))
    hu = np.rint(at_mm @ slope).astype(np.int16)
    labels = np.ones(source.shape, np.uint8)
    labels[3:, 4:, 5:] = Label.LEFT_EFFUSION
    parts = Parts(source, labels)
    for name, right, down, onward in PLANES:
        target = patient_grids(source)[name]
        shown = DisplayOrientation.of(target)
        assert (shown.plane, shown.flipped, shown.transposed) == (name, (), False)
        assert np.allclose([shown.right_mm, shown.down_mm, target.normal], [2 * right, 2 * down, onward])
        cut_hu, numbers = np.stack([cut(source, hu, parts, target, index) for index in shown.order], axis=1)
        positions_mm = target.positions_mm(*np.indices(target.shape))
        indices = indices_at(source, *np.moveaxis(positions_mm, -1, 0))
        between = ((indices >= 0) & (indices <= np.reshape(source.shape, (3, 1, 1, 1)) - 1)).all(axis=0)
        assert np.abs(cut_hu - positions_mm @ slope)[between].max() <= 1
        assert (cut_hu[numbers == 0] == AIR_HU).all()
        for part in parts.by_number.values():
            assert target.volume_ml(numbers == part.number) == pytest.approx(part.volume_ml, rel=0.12)
