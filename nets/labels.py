"""What each value of a label map means. Sides are the patient's."""

from enum import IntEnum, StrEnum

import numpy as np
from numpy.typing import NDArray

LabelMap = NDArray[np.uint8]
"""One `Label` per voxel, or 0, on the grid of the volume that it describes."""


class Label(IntEnum):
    RIGHT_LUNG = 1
    LEFT_LUNG = 2
    RIGHT_EFFUSION = 3
    LEFT_EFFUSION = 4


class Structure(StrEnum):
    """What one network segments."""

    LUNG = "lung"
    EFFUSION = "effusion"

    @property
    def labels(self) -> tuple[Label, Label]:
        """Right, then left."""
        if self is Structure.LUNG:
            return Label.RIGHT_LUNG, Label.LEFT_LUNG
        return Label.RIGHT_EFFUSION, Label.LEFT_EFFUSION
