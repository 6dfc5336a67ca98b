from dataclasses import replace

import numpy as np
import pytest

from pleura.nets.labels import Structure
from pleura.nets.phantom import chest_phantom
from pleura.nets.volume import Grid, Volume
from pleura.train.dataset import Scan
from pleura.train.evaluation.key_slice import KeySlice
from pleura.train.evaluation.stability import variants


def test_each_variant_changes_the_scan_and_leaves_the_anatomy_where_it_was():
    shape = (20, 100, 90)
    tilted = Grid.from_affine([[0, 0, -1.0, 40], [0.6, 1.0, 0, -50], [-3, 0, 0, 30]], shape)
    ball = np.linalg.norm(tilted.positions_mm(*np.indices(shape)) - (5, 8, 2), axis=-1) < 18
    volume = Volume(np.where(ball, 0, -1000).astype(np.int16), tilted)
    found = dict(variants(volume, ball.astype(np.uint8)))
    assert len(found) == 7
    for name, variant in found.items():
        inside = variant.hu > -500
        assert not np.array_equal(variant.hu, volume.hu), name
        assert variant.grid.volume_ml(inside) == pytest.approx(tilted.volume_ml(ball), rel=0.04), name
        assert variant.grid.positions_mm(*np.nonzero(inside)).mean(0) == pytest.approx((5, 8, 2), abs=0.25), name
    assert found["5 mm slices"].grid.extents_mm == pytest.approx(5)
    assert found["Wider field"].grid.pixel_mm == pytest.approx((1.3, 1.3), abs=0.01)


def test_the_key_slice_looks_the_same_however_the_scan_is_stored():
    volume, labels = chest_phantom(shape=(8, 40, 50), spacing_mm=(20, 7, 7))
    grid = volume.grid
    turned = replace(grid, row_step_mm=-grid.column_step_mm, column_step_mm=grid.row_step_mm, rows=50, columns=40)
    scans = Scan(volume.hu, labels, grid), Scan(*(np.rot90(each, axes=(1, 2)) for each in (volume.hu, labels)), turned)
    usual, other = (KeySlice.worst(scan, np.zeros_like(scan.labels), Structure.EFFUSION) for scan in scans)
    assert other.marks == "RL"
    assert np.array_equal(other.values, usual.values)
    assert np.argwhere(other.truth == 4).min(0).tolist() > [20, 25]  # Left fluid: low, and on the viewer's right.
