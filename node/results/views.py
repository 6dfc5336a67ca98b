"""Axial, coronal and sagittal pictures, cut in patient space: upright and in proportion, however the source lies."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import AIR_HU, Floats, Volume
from pleura.node.findings.geometry import indices_at
from pleura.node.results.orientation import Plane
from pleura.node.results.painting import paint

SAMPLE_MM = 0.8
"""A picture is read at this spacing and then enlarged, or at half of the source's pixel if that is coarser."""
MARGIN_MM = 28
"""About the thickness of the chest wall."""


@dataclass(frozen=True, eq=False)
class View:
    plane: Plane
    centre_mm: Floats
    size: tuple[int, int]
    """Width and height in pixels."""
    pixel_mm: float

    @classmethod
    def around(cls, points_mm: Floats, plane: Plane, through_mm: ArrayLike, size: tuple[int, int]) -> Self:
        """The view through one position that frames the points, with a margin."""
        low_mm, high_mm = points_mm.min(axis=0), points_mm.max(axis=0)
        extent_mm = np.abs([plane.right, plane.down]) @ (high_mm - low_mm + 2 * MARGIN_MM)
        centre_mm = np.where(plane.onward, through_mm, (low_mm + high_mm) / 2)
        return cls(plane, centre_mm, size, float(np.max(extent_mm / size)))

    def moved_within(self, corners_mm: Floats) -> Self:
        """Move the view in its plane so that it shows as little as it can beyond a box and its margin."""
        half_mm = np.abs([self.plane.right, self.plane.down]).T @ self.size * self.pixel_mm / 2
        play_mm = np.maximum(np.ptp(corners_mm, axis=0) / 2 + MARGIN_MM - half_mm, 0)
        centre_mm = self.centre_mm.clip(corners_mm.mean(axis=0) - play_mm, corners_mm.mean(axis=0) + play_mm)
        return replace(self, centre_mm=np.where(self.plane.onward, self.centre_mm, centre_mm))

    def pixel_of(self, position_mm: ArrayLike) -> tuple[float, float]:
        offset = (np.asarray(position_mm) - self.centre_mm) / self.pixel_mm
        return float(self.size[0] / 2 + offset @ self.plane.right), float(self.size[1] / 2 + offset @ self.plane.down)

    def render(self, volume: Volume, labels: LabelMap, shown: Sequence[Label]) -> Image.Image:
        hu, shares = self._sample(volume, labels, shown)
        return paint(hu, dict(zip(shown, shares, strict=True)), self.size, self.pixel_mm)

    def _sample(self, volume: Volume, labels: LabelMap, shown: Sequence[Label]) -> tuple[NDArray, NDArray]:
        """Linear interpolation of the HU and of each label's mask, which smooths the steps between thick slices."""
        sample_mm = max(SAMPLE_MM, min(volume.grid.pixel_mm) / 2)
        across, down = (
            ((np.arange(count) + 0.5) / count - 0.5) * pixels * self.pixel_mm
            for pixels in self.size
            for count in [round(pixels * min(1, self.pixel_mm / sample_mm))]
        )
        # Each coordinate varies along one side of the picture at most, so none needs an array of the picture's size.
        coordinates_mm = (
            centre + (rightward * across if rightward else downward * down[:, None] if downward else 0)
            for centre, rightward, downward in zip(self.centre_mm, self.plane.right, self.plane.down, strict=True)
        )
        indices = indices_at(volume.grid, *coordinates_mm).round(4)  # A view that lies in one slice reads no other.
        indices, last = indices.astype(np.float32), np.array(labels.shape, np.float32)[:, None, None] - 1
        inside = ((indices >= -0.5) & (indices <= last + 0.5)).all(axis=0)
        indices = indices.clip(0, last)
        below = np.minimum(np.floor(indices), last - 1)
        weights = np.stack([1 - (indices - below), indices - below])
        slices, rows, columns = below.astype(np.intp)

        hu, shares = np.zeros(inside.shape, np.float32), np.zeros((len(shown), *inside.shape), np.float32)
        for i, j, k in product((0, 1), repeat=3):
            weight = weights[i, 0] * weights[j, 1] * weights[k, 2]
            if weight.any():
                corner = slices + i, rows + j, columns + k
                hu += weight * np.maximum(volume.hu[corner], AIR_HU)
                shares += weight * (labels[corner] == np.array(shown, np.uint8)[:, None, None])
        return np.where(inside, hu, AIR_HU), shares * inside
