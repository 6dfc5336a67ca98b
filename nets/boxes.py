"""Cropping to what matters, before work whose cost grows with the voxels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def span(occupied: ArrayLike) -> slice:
    """From the first true element to the last."""
    where = np.flatnonzero(occupied)
    return slice(int(where[0]), int(where[-1]) + 1) if len(where) else slice(0, 0)


def bounding_box(occupied: NDArray) -> tuple[slice, ...]:
    """The least box around all that is not zero. Taking an axis at a time reads the array only once in full."""
    first = span(occupied.any(tuple(range(1, occupied.ndim))))
    return (first,) if occupied.ndim == 1 else (first, *bounding_box(np.asarray(occupied[first].any(0))))
