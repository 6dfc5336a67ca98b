"""The flips and transposition that show a stack's own slices as a radiologist expects, however they were stored."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pleura.nets.volume import Floats, Grid

LEFT, BACK, HEAD = np.eye(3)


class Plane(NamedTuple):
    """The patient's directions that are shown toward the right of the screen, toward its bottom and in later slices."""

    name: str
    right: Floats
    down: Floats
    onward: Floats


SAGITTAL = Plane("sagittal", BACK, -HEAD, LEFT)
CORONAL = Plane("coronal", LEFT, -HEAD, BACK)
AXIAL = Plane("axial", LEFT, BACK, -HEAD)
PLANES = (SAGITTAL, CORONAL, AXIAL)
"""For a slice normal along x, y and z."""
LETTERS = ("RL", "AP", "FH")
OBLIQUE = 0.3
"""A direction that leans this far toward a second axis gets its letter too."""


@dataclass(frozen=True, eq=False)
class DisplayOrientation:
    grid: Grid
    plane: str
    transposed: bool
    flipped: tuple[int, ...]
    """The axes to reverse, after transposing."""
    down_mm: Floats
    right_mm: Floats
    """With `down_mm`, the step in the patient from one pixel on the screen to the next."""
    order: list[int]
    """The indices of the grid's slices, in the order in which they are shown."""

    @classmethod
    def of(cls, grid: Grid) -> Self:
        plane, right, down, onward = PLANES[int(np.argmax(abs(grid.normal)))]
        steps = np.array([grid.row_step_mm, grid.column_step_mm])
        fit = abs(steps @ np.transpose([down, right])) / np.reshape(grid.pixel_mm, (2, 1))
        transposed = bool(fit[0, 1] + fit[1, 0] > fit.trace())
        steps = steps[::-1] if transposed else steps
        signs = np.where((steps * [down, right]).sum(axis=1) < 0, -1, 1)
        order = list(range(grid.shape[0]))[:: 1 if grid.normal @ onward > 0 else -1]
        flipped = tuple(np.flatnonzero(signs < 0).tolist())
        return cls(grid, plane, transposed, flipped, signs[0] * steps[0], signs[1] * steps[1], order)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.grid.columns, self.grid.rows) if self.transposed else (self.grid.rows, self.grid.columns)

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """The height and the width of a pixel on the screen."""
        return float(np.linalg.norm(self.down_mm)), float(np.linalg.norm(self.right_mm))

    @property
    def markers(self) -> dict[str, str]:
        """The patient's direction at each edge of the picture, and at each end of the stack."""
        onward = self.grid.normal * (1 if self.order[0] == 0 else -1)
        toward = {"right": self.right_mm, "bottom": self.down_mm, "last": onward}
        toward |= {"left": -self.right_mm, "top": -self.down_mm, "first": -onward}
        return {edge: letters(direction) for edge, direction in toward.items()}

    def apply(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Turn one slice of the grid to the way that it is shown."""
        return np.flip(pixels.T if self.transposed else pixels, self.flipped)

    def pixel_shown(self, row: int, column: int) -> tuple[int, int]:
        """The row and the column at which a pixel of the grid is shown."""
        pixel = (column, row) if self.transposed else (row, column)
        row, column = (self.shape[axis] - 1 - at if axis in self.flipped else at for axis, at in enumerate(pixel))
        return row, column


def letters(direction: Floats) -> str:
    """Name a direction in the patient as DICOM does, such as "L" or "PF"."""
    shares = abs(direction) / np.linalg.norm(direction)
    return "".join(LETTERS[axis][int(direction[axis] > 0)] for axis in np.argsort(-shares) if shares[axis] > OBLIQUE)
