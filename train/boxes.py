"""Cropping to what matters, before work whose cost grows with the voxels."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage


def bounding_box(occupied: NDArray) -> tuple[slice, ...]:
    """The least box around all that is not zero. Taking an axis at a time reads the array only once in full."""
    along = np.asarray(occupied.any(tuple(range(1, occupied.ndim))), np.uint8)
    (first,) = next(iter(ndimage.find_objects(along)), [slice(0, 0)])
    return (first,) if occupied.ndim == 1 else (first, *bounding_box(np.asarray(occupied[first].any(0))))
