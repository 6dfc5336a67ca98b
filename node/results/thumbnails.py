"""Small axial pictures that outlast a study's images, so that a later study can be shown beside it.

All have the same scale, and lie at fixed distances below the apex of the chest. Unlike the diaphragm, the apex hardly
moves with the breath or with fluid, so two studies have pictures at the same levels without being registered.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Self

import numpy as np

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, Side
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.geometry import SAMPLES, indices_at, pooled
from pleura.node.findings.hemithorax import Hemithorax
from pleura.node.results.key_slices import nearest_to_level
from pleura.node.results.orientation import AXIAL
from pleura.node.results.views import View

SIZE, PIXEL_MM, JPEG_QUALITY = (304, 228), 1.25, 60
STEP_MM = 20
"""Stored pictures are matched by their levels, so another step would part new results from old ones."""
ABOVE_APEX_MM = 10
"""The apex counts as seen if the scan goes on this far above the highest part of the chest that it shows."""


@dataclass(frozen=True)
class Thumbnail:
    below_apex_mm: int | None
    """None means that the scan cuts off the apex. Such a scan has only one picture."""
    abnormal_ml: float
    """The fluid and gas that lie nearer to this level than to any other."""
    jpeg: bytes


def make_thumbnails(volume: Volume, labels: LabelMap, findings: Findings) -> list[Thumbnail]:
    chest_mm = pooled([region for side in Side for region in Hemithorax(side, findings.regions).contents], SAMPLES)
    low_mm, high_mm = np.percentile(chest_mm, [0.05, 99.95], axis=0)
    middle_mm, apex_mm = (low_mm + high_mm) / 2, high_mm[2]
    shown = [label for label in findings.reported_labels if SEGMENTS[label].finding.is_abnormal]

    def abnormal_ml(level_mm: int) -> float:
        return sum(
            region.volume_ml * float(np.mean(np.abs(apex_mm - level_mm - region.positions_mm[:, 2]) <= STEP_MM / 2))
            for region in (findings.regions[label] for label in shown)
        )

    def jpeg(level_mm: int) -> bytes:
        centre_mm = np.array([*middle_mm[:2], nearest_to_level(chest_mm, apex_mm - level_mm)[2]])
        picture = View(AXIAL, centre_mm, SIZE, PIXEL_MM).render(volume, labels, shown)
        picture.save(file := BytesIO(), "JPEG", quality=JPEG_QUALITY, optimize=True)
        return file.getvalue()

    levels_mm = range(STEP_MM, max(round(apex_mm - low_mm[2]), STEP_MM + 1), STEP_MM)
    above_apex = indices_at(volume.grid, middle_mm[0], middle_mm[1], apex_mm + ABOVE_APEX_MM)
    if findings.complete or ((above_apex > -0.5) & (above_apex < np.subtract(labels.shape, 0.5))).all():
        return [Thumbnail(level_mm, abnormal_ml(level_mm), jpeg(level_mm)) for level_mm in levels_mm]
    fullest_mm = max(levels_mm, key=abnormal_ml)
    return [Thumbnail(None, abnormal_ml(fullest_mm), jpeg(fullest_mm))]


@dataclass(frozen=True)
class SideBySide:
    prior: Thumbnail
    today: Thumbnail

    @classmethod
    def choose(cls, prior: Sequence[Thumbnail], today: Sequence[Thumbnail]) -> Self | None:
        """Take the shared level with most fluid and gas in both, or if there is no shared level, each one's fullest."""
        if not prior or not today:
            return None
        pairs = [cls(one, other) for one in prior for other in today]
        return max(pairs, key=lambda pair: (pair.is_same_level, pair.prior.abnormal_ml + pair.today.abnormal_ml))

    @property
    def is_same_level(self) -> bool:
        return self.today.below_apex_mm is not None and self.today.below_apex_mm == self.prior.below_apex_mm

    @property
    def caption(self) -> str:
        if self.is_same_level:
            return f"Both slices lie {(self.today.below_apex_mm or 0) // 10} cm below the apex of the chest."
        return "The levels may differ, since one of the scans cuts off the apex of the chest."


def is_worth_comparing(findings: Findings) -> bool:
    """Whether the study or its prior has fluid."""
    return any(found.has_fluid or found.prior_effusion_ml for found in findings.sides.values())
