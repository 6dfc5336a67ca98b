"""Which slices show a result best, and how much of the patient to frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pleura.nets.volume import Floats
from pleura.node.findings import Findings, Side
from pleura.node.findings.descriptions import ABNORMAL, EFFUSION, SEGMENTS, Colour, Segment
from pleura.node.findings.geometry import pooled
from pleura.node.findings.hemithorax import Hemithorax
from pleura.node.results.page import GREY, YELLOW

POINTS = 20_000
SLAB_MM = 10
"""A close-up frames the part of its finding that lies within this distance of its axial slice."""
LEAST_FRAMED_MM = 80


@dataclass(frozen=True, eq=False)
class Overview:
    """The views of the whole chest."""

    corners_mm: Floats
    """Two corners of the box around all that the result outlines or doubts."""
    coronal_mm: Floats
    strip_mm: Floats
    """A position on each of some levels, from head to feet through the abnormal findings, or else through the lungs."""

    @classmethod
    def choose(cls, findings: Findings, strip_count: int) -> Self:
        positions = {label: findings.regions[label].positions_mm for label in findings.reported_labels}
        chest = np.concatenate(list(positions.values()))
        abnormal = [label for label in positions if SEGMENTS[label].finding.is_abnormal]
        subject = np.concatenate([positions[label] for label in abnormal]) if abnormal else chest
        largest = max(abnormal, key=lambda label: findings.regions[label].volume_ml, default=None)
        # Near the fluid's front, the slice shows lung as well.
        percentile = 25 if largest and SEGMENTS[largest].finding is EFFUSION else 50
        coronal_mm = np.percentile(positions[largest] if largest else chest, percentile, axis=0)
        doubts_mm = [at_mm for found in findings.sides.values() if (at_mm := found.possible_effusion_at_mm)]
        levels_mm = np.linspace(np.percentile(subject[:, 2], 97), np.percentile(subject[:, 2], 3), strip_count)
        strip_mm = np.array([nearest_to_level(chest, z_mm) for z_mm in levels_mm])
        return cls(_box([*_corners(chest), *doubts_mm]), coronal_mm, strip_mm)


@dataclass(frozen=True, eq=False)
class CloseUp:
    """An axial and a sagittal view of one finding, one doubtful place, or the base of a side that has neither."""

    caption: str
    colour: Colour
    through_mm: Floats
    """The position at which the two views cross."""
    frame_mm: Floats
    """The points that the axial view must hold."""
    side_mm: Floats
    """Two corners of the box around the side, which the sagittal view holds."""
    finding_mm: Floats | None = None
    """Points of the finding, with at least one on each slice that has any of it."""
    depth_mm: float | None = None
    """The length of the line that runs straight back from `through_mm`, on which the fluid's depth was measured."""
    is_doubt: bool = False


def close_ups(findings: Findings, side: Side) -> list[CloseUp]:
    """A side in which nothing at all was found, as after a pneumonectomy, has none."""
    found, points_mm = findings.sides[side], pooled(Hemithorax(side, findings.regions).contents, POINTS)
    doubt_mm = [np.array(found.possible_effusion_at_mm)] if found.possible_effusion_at_mm else []
    if not len(points_mm) and not doubt_mm:
        return []
    side_mm = _box([*(_corners(points_mm) if len(points_mm) else ()), *doubt_mm])
    chosen = [_of_segment(each.on(side), findings, side_mm) for each in ABNORMAL if each.value(found, "ml")]
    for at_mm in doubt_mm:
        caption = f"Doubtful, not counted: {found.possible_effusion_place}"
        chosen.append(CloseUp(caption, YELLOW, at_mm, _least_frame(at_mm), side_mm, is_doubt=True))
    if chosen:
        return chosen
    through_mm = np.percentile(points_mm, 50, axis=0)
    through_mm[2] = np.percentile(points_mm[:, 2], 25, method="nearest")
    return [CloseUp(f"{side.capitalize()} side", GREY, through_mm, side_mm, side_mm)]


def nearest_to_level(points_mm: Floats, z_mm: float) -> Floats:
    """The point nearest to a level. Halfway between two slices, all that differs between them would be outlined."""
    return points_mm[np.abs(points_mm[:, 2] - z_mm).argmin()]


def _of_segment(segment: Segment, findings: Findings, side_mm: Floats) -> CloseUp:
    finding, found = segment.finding, findings.sides[segment.side]
    points_mm = findings.regions[segment.label].positions_mm
    if from_mm := finding.value(found, "depth_from_mm"):
        through_mm = np.array([*from_mm[:2], nearest_to_level(points_mm, from_mm[2])[2]])
    else:
        through_mm = _middle_of_fullest_level(points_mm)
    corners_mm = _corners(points_mm[np.abs(points_mm[:, 2] - through_mm[2]) <= SLAB_MM])
    frame_mm = np.array([*corners_mm, *_least_frame(corners_mm.mean(axis=0))])
    return CloseUp(
        segment.name, segment.rgb, through_mm, frame_mm, side_mm, points_mm, finding.value(found, "depth_mm")
    )


def _least_frame(centre_mm: Floats) -> Floats:
    return centre_mm + np.array([[-0.5], [0.5]]) * LEAST_FRAMED_MM


def _box(points_mm: ArrayLike) -> Floats:
    return np.array([np.min(points_mm, axis=0), np.max(points_mm, axis=0)])


def _middle_of_fullest_level(points_mm: Floats) -> Floats:
    """Return one of the points, since the middle of a crescent or of two pockets lies outside them."""
    levels = (points_mm[:, 2] - points_mm[:, 2].min()) // SLAB_MM
    fullest = points_mm[levels == np.bincount(levels.astype(np.intp)).argmax()]
    return fullest[np.linalg.norm(fullest - np.median(fullest, axis=0), axis=1).argmin()]


def _corners(points_mm: Floats) -> Floats:
    """The lowest and the highest corner of the box around all but a few stray points."""
    return np.percentile(points_mm, [0.02, 99.98], axis=0)
