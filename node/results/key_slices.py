"""Which slices show a result best, and how much of the patient to frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pleura.nets.volume import Floats
from pleura.node.findings import Findings, SideFindings
from pleura.node.results.views import AXIAL_DOWN, CORONAL_DOWN, RIGHTWARD, View

MARGIN_MM = 28
"""About the thickness of the chest wall."""


@dataclass(frozen=True, eq=False)
class KeySlices:
    low_mm: Floats
    high_mm: Floats
    """With `low_mm`, the box around both lungs and all fluid."""
    axial_z_mm: float
    coronal_y_mm: float
    strip_z_mm: Floats
    """From head to feet, through the fluid if there is any and else through the lungs."""
    caliper: SideFindings | None
    """The side whose depth was measured on the key axial slice."""

    @classmethod
    def choose(cls, findings: Findings, strip_count: int) -> Self:
        positions = {label: findings.regions[label].positions_mm for label in findings.reported_labels}
        chest = np.concatenate(list(positions.values()))
        wet = {side: found for side, found in findings.sides.items() if found.has_fluid}
        subject = np.concatenate([positions[side.effusion] for side in wet]) if wet else chest
        larger = max(wet, key=lambda side: wet[side].effusion_ml or 0, default=None)
        _, y_mm, z_mm = np.median(positions[larger.effusion] if larger else chest, axis=0)
        if larger:  # near the fluid's front, the coronal slice shows lung as well
            y_mm = np.percentile(positions[larger.effusion][:, 1], 25)
        caliper = None
        if larger and (depth_from_mm := wet[larger].effusion_depth_from_mm):
            caliper, z_mm = wet[larger], depth_from_mm[2]
        low_mm, high_mm = np.percentile(chest, [0.02, 99.98], axis=0)
        top_mm, bottom_mm = np.percentile(subject[:, 2], [97, 3])
        # Halfway between two slices, all that differs between them would be drawn as outline.
        strip_z_mm = [chest[abs(chest[:, 2] - z).argmin(), 2] for z in np.linspace(top_mm, bottom_mm, strip_count)]
        return cls(low_mm, high_mm, z_mm, y_mm, np.array(strip_z_mm), caliper)

    def axial(self, size: tuple[int, int], z_mm: float) -> View:
        x_mm, y_mm, _ = (self.low_mm + self.high_mm) / 2
        return self._framed(np.array([x_mm, y_mm, z_mm]), AXIAL_DOWN, size)

    def coronal(self, size: tuple[int, int]) -> View:
        x_mm, _, z_mm = (self.low_mm + self.high_mm) / 2
        return self._framed(np.array([x_mm, self.coronal_y_mm, z_mm]), CORONAL_DOWN, size)

    def _framed(self, centre_mm: Floats, down: Floats, size: tuple[int, int]) -> View:
        extent_mm = self.high_mm - self.low_mm + 2 * MARGIN_MM
        return View(centre_mm, down, size, float(np.max(np.abs(np.array([RIGHTWARD, down]) @ extent_mm) / size)))
