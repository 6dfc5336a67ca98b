"""A CT volume and where it lies in the patient.

Arrays are indexed (slice, row, column). Positions are DICOM patient coordinates in millimetres: x grows toward the
patient's left, y toward the back, z toward the head (LPS).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

AIR_HU = -1024
Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Grid:
    """Parallel slices, each at its own position. Unlike an affine, this holds uneven steps as well as tilt.

    Slices are in order along the normal, in either direction. Rows and columns are perpendicular.
    """

    origins_mm: Floats
    """(slices, 3): the centre of each slice's first pixel."""
    row_step_mm: Floats
    """From one row to the next."""
    column_step_mm: Floats
    """From one column to the next."""
    rows: int
    columns: int

    def __post_init__(self) -> None:
        if len(self.origins_mm) < 2:
            raise ValueError(f"a grid needs at least 2 slices, not {len(self.origins_mm)}")
        if not np.cross(self.column_step_mm, self.row_step_mm).any():
            raise ValueError("a grid's rows and columns must have a length and differ in direction")
        if not (np.diff(self.depths_mm) > 0).all():
            raise ValueError("a grid's slices must be in order, and no two at the same position")

    @classmethod
    def from_affine(cls, affine: ArrayLike, shape: tuple[int, ...]) -> Self:
        """`affine` takes (slice, row, column, 1) to (x, y, z, 1)."""
        slice_step, row_step, column_step, origin = np.asarray(affine, np.float64)[:3].T
        return cls(origin + np.arange(shape[0])[:, None] * slice_step, row_step, column_step, shape[1], shape[2])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins_mm), self.rows, self.columns

    @property
    def pixel_mm(self) -> tuple[float, float]:
        """The distance between rows, and between columns."""
        return float(np.linalg.norm(self.row_step_mm)), float(np.linalg.norm(self.column_step_mm))

    @cached_property
    def normal(self) -> Floats:
        """The unit vector perpendicular to the slices, from the first toward the last."""
        normal = np.cross(self.column_step_mm, self.row_step_mm)
        return normal / np.linalg.norm(normal) * np.sign(normal @ (self.origins_mm[-1] - self.origins_mm[0]))

    @cached_property
    def depths_mm(self) -> Floats:
        """Each slice's position along `normal`, ascending."""
        return self.origins_mm @ self.normal

    @cached_property
    def extents_mm(self) -> Floats:
        """The thickness that each slice stands for: halfway to each neighbour."""
        return np.gradient(self.depths_mm)

    @cached_property
    def to_pixels(self) -> Floats:
        """(3, 2): takes a displacement in millimetres to (rows, columns)."""
        return np.linalg.pinv(np.stack([self.row_step_mm, self.column_step_mm]))

    @property
    def voxel_ml(self) -> Floats:
        """The volume of one voxel, for each slice."""
        return self.extents_mm * np.linalg.norm(np.cross(self.column_step_mm, self.row_step_mm)) / 1000

    def volume_ml(self, mask: NDArray[np.bool_]) -> float:
        return float(np.array([np.count_nonzero(plane) for plane in mask]) @ self.voxel_ml)

    def positions_mm(self, slices: ArrayLike, rows: ArrayLike, columns: ArrayLike) -> Floats:
        """Patient positions (..., 3) of broadcast indices. Rows and columns may be fractional."""
        in_plane = np.multiply.outer(rows, self.row_step_mm) + np.multiply.outer(columns, self.column_step_mm)
        return self.origins_mm[np.asarray(slices)] + in_plane


@dataclass(frozen=True, eq=False)
class Volume:
    hu: NDArray[np.int16]
    grid: Grid

    def __post_init__(self) -> None:
        if self.hu.shape != self.grid.shape:
            raise ValueError(f"the voxels have shape {self.hu.shape}, but their grid has {self.grid.shape}")
