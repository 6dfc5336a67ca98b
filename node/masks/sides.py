"""Splitting a mask that has no side into the patient's right and left."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from pleura.nets.boxes import bounding_box
from pleura.nets.labels import Structure
from pleura.nets.volume import Volume
from pleura.node.findings import Side
from pleura.node.masks.placement import Mask
from pleura.node.refusal import Refusal

FAR_MM = 40
"""A connected part that reaches this far past the midline on both sides belongs to both."""
WIDEST_BRIDGE_MM = 30
"""A wider connection between the two sides is not split."""


def midline_mm(volume: Volume, drawn: NDArray) -> float:
    """The patient x coordinate of the middle of the body, in the slices on which something is drawn."""
    slices = np.flatnonzero(drawn.any((1, 2)))
    slices = slices[:: max(len(slices) // 16, 1)]
    index, rows, columns = np.nonzero(volume.hu[slices, ::4, ::4] > -300)
    x_mm = volume.grid.positions_mm(slices[index], 4 * rows, 4 * columns)[:, 0]
    return float(x_mm.mean()) if len(x_mm) else float(volume.grid.positions_mm(0, *np.divide(drawn.shape[1:], 2))[0])


def split_sides(mask: Mask, volume: Volume, structure: Structure) -> dict[Side, Mask]:
    """Each connected part goes to the side that it lies on. A part that joins both is eroded until it splits."""
    box, middle_mm = bounding_box(mask), midline_mm(volume, mask)
    corner = np.array([side.start for side in box])

    def sides_of(core: Mask) -> NDArray[np.int8] | None:
        """Mark right parts −1 and left parts 1. Return None if a part still reaches far into both sides."""
        parts, count = ndimage.label(core)
        voxels = np.flatnonzero(core)
        voxels = voxels[:: max(len(voxels) // 200_000, 1)]
        indices = np.unravel_index(voxels, core.shape) + corner[:, None]
        x_mm, owners = volume.grid.positions_mm(*indices)[:, 0] - middle_mm, parts.flat[voxels]
        right, left, total = (np.bincount(owners, each, count + 1) for each in (x_mm < -FAR_MM, x_mm > FAR_MM, x_mm))
        if (np.minimum(right, left) > 0.02 * np.maximum(right, left)).any():
            return None
        return np.sign(total).astype(np.int8)[parts]

    core = mask[box]
    sides = sides_of(core)
    joined = sides is None
    for _ in range(round(WIDEST_BRIDGE_MM / 2 / min(volume.grid.pixel_mm))):
        if sides is None:
            sides = sides_of(core := ndimage.binary_erosion(core))
    if sides is None or (joined and np.ptp(sides) < 2):
        raise Refusal(f"Its {structure} mask joins both sides of the chest too broadly to split; label each apart.")
    if (mask[box] & (sides == 0)).any():
        sides = sides[tuple(ndimage.distance_transform_cdt(sides == 0, return_distances=False, return_indices=True))]
    halves = {side: np.zeros_like(mask) for side in Side}
    for side, sign in ((Side.RIGHT, -1), (Side.LEFT, 1)):
        halves[side][box] = mask[box] & (sides == sign)
    return halves
