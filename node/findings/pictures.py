"""What may be said of the lungs in a 2D picture, which has no sides and no true scale."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pleura.node.refusal import Refusal

STRAY_SHARE = 0.02
"""A connected part with less than this share of the mask is not counted as a part."""
LEAST_BALANCE = 0.5
"""The smaller of two lungs is expected to have this share of the larger one's area."""


@dataclass(frozen=True)
class PictureFindings:
    rows: int
    columns: int
    lung_pixels: int
    lung_percent: float
    """The share of the picture that both lungs cover."""
    warnings: tuple[str, ...] = ()

    @property
    def share(self) -> str:
        return f"{self.lung_percent:.1f}% of the picture"


def measure_picture(lungs: NDArray[np.bool_]) -> PictureFindings:
    """Measure a mask of both lungs, and warn if it doesn't have their shape. Raises Refusal if it is empty."""
    if not (count := int(np.count_nonzero(lungs))):
        raise Refusal("No lung was found in it; give a picture of the kind that the version was trained on.")
    areas = np.bincount(ndimage.label(lungs)[0][lungs])
    parts = areas[areas >= STRAY_SHARE * count]
    warnings = []
    if len(parts) != 2:
        warnings.append(f"The outline has {len(parts)} main part{'s' * (len(parts) != 1)} and not two: check it.")
    elif parts.min() < LEAST_BALANCE * parts.max():
        warnings.append("One lung is less than half as large as the other: check the outline.")
    rows, columns = lungs.shape
    return PictureFindings(rows, columns, count, round(100 * count / lungs.size, 2), tuple(warnings))
