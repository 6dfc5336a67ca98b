from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from pleura.nets.volume import Grid, Volume
from pleura.node.findings import measure
from pleura.node.results.thumbnails import PIXEL_MM, SIZE, SideBySide, make_thumbnails
from tests.node.findings.shapes import GRIDS, LUNGS, draw, left_fluid


def thumbnails(grid, depth_mm, kept=slice(None), moved_mm=0):
    """The soft tissue's HU is the height in the patient, so a picture tells its level wherever the table stood."""
    volume, labels = draw(grid, *LUNGS, left_fluid(depth_mm, z=(-90, -10)))
    heights_mm = grid.positions_mm(*np.indices(grid.shape))[..., 2]
    hu = np.where(labels == 0, heights_mm, volume.hu).astype(np.int16)[kept]
    origins_mm = grid.origins_mm[kept] + moved_mm
    volume = Volume(hu, Grid(origins_mm, grid.row_step_mm, grid.column_step_mm, grid.rows, grid.columns))
    return make_thumbnails(volume, labels[kept], measure(volume, labels[kept]))


def pixels(thumbnail):
    return np.asarray(Image.open(BytesIO(thumbnail.jpeg)), float)


def height_mm(thumbnail):
    grey = pixels(thumbnail)[100:128, SIZE[0] // 2 - 4 : SIZE[0] // 2 + 4].mean()
    return np.interp(grey, [62, 255], [-160, 240])


def fluid_depth_mm(thumbnail):
    """The line around the fluid and JPEG's blur of its colour add about 3 mm at each edge."""
    is_tinted = pixels(thumbnail) @ [1, -1, 0] > 14
    return np.count_nonzero(is_tinted.sum(axis=1) > 40) * PIXEL_MM - 6


@pytest.mark.parametrize("name", ["flipped", "coronal", "uneven"])
def test_two_scans_are_shown_at_one_level_and_scale_however_they_lie(name):
    pair = SideBySide.choose(thumbnails(GRIDS["axial"], 30), thumbnails(GRIDS[name], 60, moved_mm=[40, -170, 613]))
    assert pair.is_same_level
    assert height_mm(pair.prior) == pytest.approx(height_mm(pair.today), abs=7)
    assert (fluid_depth_mm(pair.prior), fluid_depth_mm(pair.today)) == pytest.approx((30, 60), abs=4)
    assert all(len(each.jpeg) < 15_000 for each in (pair.prior, pair.today))


def test_a_scan_without_the_apex_claims_no_level_but_one_without_the_bases_does():
    grid = GRIDS["axial"]
    whole, lowest = thumbnails(grid, 30), np.searchsorted(grid.origins_mm[:, 2], -50)
    assert SideBySide.choose(whole, thumbnails(grid, 60, slice(lowest, None))).is_same_level
    pair = SideBySide.choose(whole, thumbnails(grid, 60, slice(None, np.searchsorted(grid.origins_mm[:, 2], 30))))
    assert (pair.is_same_level, "may differ" in pair.caption) == (False, True)
    assert min(fluid_depth_mm(pair.prior), fluid_depth_mm(pair.today)) > 20
