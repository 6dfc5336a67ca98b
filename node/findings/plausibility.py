"""Whether a label map looks like an adult's chest. The networks give an answer for anything, so this is checked."""

from collections.abc import Mapping
from itertools import product

from pleura.nets.labels import Label
from pleura.node.findings.geometry import Region
from pleura.node.findings.record import Side
from pleura.node.refusal import Refusal

TRACE_ML = 50
"""Less than this is no lung, even at the edge of a scan: bowel gas gives as much."""
SMALLEST_SIDE_ML = 300
LARGEST_SIDE_ML = 6500
SMALLEST_RATIO = {Side.RIGHT: 0.6, Side.LEFT: 0.5}
"""Of a side's lung and fluid to the other lung. The left lung is normally about 0.85 of the right."""
DENSEST_LUNG_HU = -300
FLUID_HU = (-40, 80)

Regions = Mapping[Label, Region]


def require_chest(regions: Regions, *, cut: bool) -> None:
    lungs_ml = sum(regions[side.lung].volume_ml for side in Side)
    all_ml = sum(region.volume_ml for region in regions.values())
    if lungs_ml < TRACE_ML or (all_ml < SMALLEST_SIDE_ML and not cut):
        raise Refusal("No lungs were found in the scan; send a CT series that covers the chest.")
    right_x, left_x = (
        [regions[label].positions_mm[:, 0].mean() for label in labels if regions[label].volume_ml >= TRACE_ML]
        for labels in ((side.lung, side.effusion) for side in Side)
    )
    if any(right >= left for right, left in product(right_x, left_x)):
        raise Refusal(
            "The right and left of the chest could not be told apart; check that the series' orientation is true."
        )


def doubt(side: Side, regions: Regions, *, has_fluid: bool) -> str | None:
    """Why the labels of a side that the scan covers may not be all of its hemithorax, as a clause."""
    lung = regions[side.lung]
    side_ml = lung.volume_ml + regions[side.effusion].volume_ml
    other_lung_ml = sum(regions[other.lung].volume_ml for other in Side if other is not side)
    if not has_fluid and lung.volume_ml < TRACE_ML:
        return "no aerated lung was found, as in a white-out, after pneumonectomy, or outside the scan"
    if not has_fluid and lung.hu.mean() > DENSEST_LUNG_HU:
        return "what was taken for lung is too dense to be aerated"
    if side_ml > LARGEST_SIDE_ML:
        return "what was taken for lung is too large to be one"
    if side_ml < max(SMALLEST_SIDE_ML, SMALLEST_RATIO[side] * other_lung_ml):
        return "much of the lung is missing, and what fills its place was not identified"
    return None


def looks_like_fluid(mean_hu: float | None) -> bool:
    return mean_hu is None or FLUID_HU[0] <= mean_hu <= FLUID_HU[1]
