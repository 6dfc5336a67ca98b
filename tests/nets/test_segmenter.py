from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from pleura.nets.labels import Label
from pleura.nets.phantom import chest_phantom
from pleura.nets.registry import ModelError
from pleura.nets.segmenter import Segmenter
from pleura.nets.volume import Grid, Volume


@pytest.fixture(scope="module")
def phantom():
    return chest_phantom(shape=(30, 96, 128), spacing_mm=(9.0, 3.0, 3.0))[0]


@pytest.fixture(scope="module")
def labels(segmenter, phantom):
    return segmenter(phantom)


def test_each_label_lies_on_its_own_side(phantom, labels):
    x_mm = {label: phantom.grid.positions_mm(*np.nonzero(labels == label))[:, 0] for label in Label}
    assert x_mm[Label.RIGHT_LUNG].max() < 0 < x_mm[Label.LEFT_LUNG].min()
    assert x_mm[Label.LEFT_EFFUSION].min() > 0
    assert len(x_mm[Label.RIGHT_EFFUSION]) == 0


def test_the_order_of_the_axes_changes_no_label(segmenter, phantom, labels):
    def turned(array):  # coronal slices from the back, the head first, seen from behind
        return np.ascontiguousarray(array.transpose(1, 0, 2)[::-1, ::-1, ::-1])

    corner_mm = phantom.grid.positions_mm(29, 95, 127)
    affine = np.column_stack([[0, -3, 0], [0, 0, -9], [-3, 0, 0], corner_mm])
    found = segmenter(Volume(turned(phantom.hu), Grid.from_affine(affine, (96, 30, 128))))
    assert (found != turned(labels)).sum() < 0.005 * (labels > 0).sum()


@pytest.mark.parametrize("hu", [-1000, 40])
def test_a_scan_without_lungs_gets_no_labels(segmenter, hu):
    grid = Grid.from_affine([[0, 0, 3, 0], [0, 3, 0, 0], [5, 0, 0, 0]], (10, 64, 64))
    assert not segmenter(Volume(np.full(grid.shape, hu, np.int16), grid)).any()


def test_the_batch_shrinks_when_memory_runs_out(phantom, labels):
    def small_device(_, inputs):
        if len(inputs[0]) > 2:
            raise torch.OutOfMemoryError

    segmenter, shares = Segmenter.load(), []
    segmenter.models["lung"].network.register_forward_pre_hook(small_device)
    assert (segmenter(phantom, shares.append) != labels).mean() < 1e-4
    assert segmenter.models["lung"].batch <= 2
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_bfloat16_changes_no_volume_by_a_hundredth(phantom, labels):
    exact = Segmenter.load_in_float32()(phantom)
    for label in (Label.RIGHT_LUNG, Label.LEFT_LUNG, Label.LEFT_EFFUSION):
        assert (labels == label).sum() == pytest.approx((exact == label).sum(), rel=0.01)


def test_air_around_the_patient_changes_no_volume(segmenter, phantom, labels):
    affine = np.column_stack([[0, 0, 9], [0, 3, 0], [3, 0, 0], phantom.grid.positions_mm(0, -48, -48)])
    hu = np.pad(phantom.hu, ((0, 0), (48, 48), (48, 48)), constant_values=-1000)
    found = segmenter(Volume(hu, Grid.from_affine(affine, hu.shape)))[:, 48:-48, 48:-48]
    assert (found != labels).sum() < 0.02 * (labels > 0).sum()


def test_a_model_of_the_wrong_structure_is_refused(segmenter):
    with pytest.raises(ModelError, match="not a model of the lung"):
        Segmenter.load(lung=segmenter.versions["effusion"])


def test_values_that_are_not_numbers_never_pass_for_an_empty_mask(phantom):
    segmenter = Segmenter.load()
    segmenter.models["effusion"].network.register_forward_hook(lambda *call: call[-1] * torch.nan)
    with pytest.raises(ModelError, match="not numbers"):
        segmenter(phantom)


def test_two_cores_give_the_same_labels_and_the_callers_threads_stay_as_they_were(segmenter, phantom, labels):
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        assert (segmenter(phantom) != labels).mean() < 1e-4
        with ThreadPoolExecutor() as pool:
            assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == 2
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("unguided", [{"lung": "lung-1"}, {"effusion": "effusion-1"}])
def test_an_unguided_version_works_beside_a_guided_one(phantom, labels, unguided):
    """A site that promoted a version of only one task has this mixture after an upgrade."""
    mixed = Segmenter.load(**unguided)(phantom)
    for label in (Label.RIGHT_LUNG, Label.LEFT_LUNG, Label.LEFT_EFFUSION):
        assert (mixed == label).sum() == pytest.approx((labels == label).sum(), rel=0.15)
