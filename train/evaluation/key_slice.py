"""The slice that shows best where a version went wrong."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from pleura.nets.labels import LabelMap, Structure
from pleura.train.dataset import Scan

EDGE_MARKS = ("RL", "AP")


@dataclass(frozen=True, eq=False)
class KeySlice:
    """Turned as a radiologist views it, whatever the order of the scan's axes."""

    number: int
    values: NDArray[np.int16]
    truth: LabelMap
    reported: LabelMap
    aspect: float = 1.0
    """A pixel's height over its width."""
    marks: str = ""
    """The patient's directions at the left and right edges. A picture has none."""

    @classmethod
    def worst(cls, scan: Scan, reported: LabelMap, structure: Structure) -> Self:
        wrong = [
            sum(np.count_nonzero((truth == label.value) != (plane == label.value)) for label in structure.labels)
            for truth, plane in zip(scan.labels, reported, strict=True)
        ]
        index = wrong.index(max(wrong))
        planes = [array[index].copy() for array in (scan.values, scan.labels, reported)]
        if not scan.grid:
            return cls(1, planes[0], planes[1], planes[2])
        # With z negated, each axis grows as the screen's do: to the patient's left, to the back, to the feet.
        down, across = scan.grid.row_step_mm * (1, 1, -1), scan.grid.column_step_mm * (1, 1, -1)
        if np.abs(across).argmax() > np.abs(down).argmax():
            planes, down, across = [plane.T for plane in planes], across, down
        flips = tuple(axis for axis, step in enumerate((down, across)) if max(step, key=abs) < 0)
        values, truth, reported = (np.flip(plane, flips) for plane in planes)
        aspect = float(np.linalg.norm(down) / np.linalg.norm(across))
        return cls(index + 1, values, truth, reported, aspect, EDGE_MARKS[np.abs(across).argmax()])
