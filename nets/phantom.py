"""A generated chest, for the demo, the tests and a small share of training. It is never scored on."""

import numpy as np
from scipy import ndimage

from pleura.nets.labels import LabelMap, Structure
from pleura.nets.volume import Grid, Volume

AIR, LUNG, FAT, FLUID, MUSCLE, LIVER, BLOOD, BONE = -1000, -830, -100, 8, 48, 65, 110, 520
NOISE_HU = 12


def chest_phantom(
    seed: int = 0,
    *,
    shape: tuple[int, int, int] = (48, 128, 128),
    spacing_mm: tuple[float, float, float] = (6.0, 3.0, 3.0),
    right_fluid_mm: float = 0.0,
    left_fluid_mm: float = 40.0,
) -> tuple[Volume, LabelMap]:
    """An axial scan, centred on the origin, of a supine chest about 330 mm wide whose lungs are about 220 mm tall.

    Fluid lies at the back of each side, to the given depth. `seed` varies the build and the noise.
    """
    random = np.random.default_rng(seed)
    z_mm, y_mm, x_mm = ((np.arange(n) - (n - 1) / 2) * step for n, step in zip(shape, spacing_mm, strict=True))
    affine = np.column_stack([np.diag(spacing_mm)[::-1], [x_mm[0], y_mm[0], z_mm[0]]])
    build = random.uniform(0.93, 1.05, 3)
    z, y, x = np.ix_(
        *((axis / scale).astype(np.float32) for axis, scale in zip((z_mm, y_mm, x_mm), build, strict=True))
    )

    def oval(centre_x: float, centre_y: float, half_width: float, half_depth: float) -> np.ndarray:
        """Below 1 inside."""
        return ((x - centre_x) / half_width) ** 2 + ((y - centre_y) / half_depth) ** 2

    hu = np.full(shape, AIR, np.float32)

    def fill(where: np.ndarray, value: float) -> None:
        np.copyto(hu, value, where=where)

    narrowing = (np.maximum(z, 0) / 112) ** 2.5
    cage = oval(0, 0, 134, 94) + 0.8 * narrowing
    heart = oval(18, -28, 58, 46) + ((z + 35) / 58) ** 2
    fill(oval(0, 2, 166, 122) < 1, FAT)
    fill(oval(0, 2, 154, 111) < 1, MUSCLE)
    fill((cage > 1.06) & (cage < 1.2) & (np.sin((z - 0.45 * y) / 4.2) > 0.3), BONE)
    fill(cage < 1, FAT + 40)

    labels = np.zeros(shape, np.uint8)
    sides = zip((-1, 1), (right_fluid_mm, left_fluid_mm), Structure.LUNG.labels, Structure.EFFUSION.labels, strict=True)
    for sign, fluid_mm, lung_label, fluid_label in sides:
        diaphragm = -62 - 6 * sign - 42 * np.minimum(oval(62 * sign, -12, 80, 96), 1.1)
        side = (cage < 1) & (sign * x > 17) & (oval(0, 66, 30, 34) > 1) & (z < 110)
        cavity = side & (z > diaphragm) & (heart > 1.12) & (oval(20, 36, 16, 16) > 1)
        fill(side & (z < diaphragm - 4), LIVER)
        surface = 84 - fluid_mm * (0.85 - z / 420) - 0.008 * min(fluid_mm / 30, 1) * (x - 66 * sign) ** 2
        fluid = cavity & (y > surface) & (fluid_mm > 0)
        vessels = np.sin(x / 5 + z / 31 + seed) * np.sin(y / 5.5 - z / 23) > 0.93
        fill(cavity, LUNG)
        fill(cavity & vessels, -350)
        fill(fluid, FLUID)
        labels[cavity], labels[fluid] = lung_label, fluid_label

    fill((heart < 1) | ((oval(20, 36, 12, 12) < 1) & (z < 70)), BLOOD)
    fill((oval(0, 66, 19, 17) < 1) | (oval(0, 98, 5, 14) < 1), BONE - 200)
    fill((oval(0, 2, 8, 8) < 1) & (z > 35), AIR)
    hu = ndimage.gaussian_filter(hu, (0, 0.7 / spacing_mm[1], 0.7 / spacing_mm[2]))
    hu += NOISE_HU * random.standard_normal(shape, np.float32)
    return Volume(np.rint(hu.clip(-1024)).astype(np.int16), Grid.from_affine(affine, shape)), labels
