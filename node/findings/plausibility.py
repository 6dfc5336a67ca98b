"""Whether a label map looks like an adult's chest. The networks give an answer for anything, so this is checked."""

from collections.abc import Sequence
from itertools import product

from pleura.nets.labels import Structure
from pleura.node.findings.hemithorax import Hemithorax
from pleura.node.findings.record import Side, SideFindings
from pleura.node.refusal import Refusal

TRACE_ML = 50
"""Less than this is no lung, even at the edge of a scan: bowel gas gives as much."""
SMALLEST_SIDE_ML = 300
LARGEST_SIDE_ML = 6500
SMALLEST_RATIO = {Side.RIGHT: 0.6, Side.LEFT: 0.5}
"""The least ratio of a hemithorax to the other side's lung. The left lung is normally about 0.85 of the right."""
DENSEST_LUNG_HU = -300
FLUID_HU = (-40, 80)
SIDED = (Structure.LUNG, Structure.EFFUSION)
"""These must lie on their own side. Gas under tension and a shifted, airless lung may cross the midline."""
SIDES_SWAPPED = "The right and left of the chest could not be told apart; check that the series' orientation is true."


def require_chest(halves: Sequence[Hemithorax], *, is_cut: bool) -> None:
    """`halves` are the right side and the left. `is_cut` says that some label reaches the edge of the scan."""
    lungs_ml = sum(half[Structure.LUNG].volume_ml for half in halves)
    if lungs_ml < TRACE_ML or (sum(half.volume_ml for half in halves) < SMALLEST_SIDE_ML and not is_cut):
        raise Refusal("No lungs were found in the scan; send a CT series that covers the chest.")
    right_x, left_x = (
        [half[each].positions_mm[:, 0].mean() for each in SIDED if half[each].volume_ml >= TRACE_ML] for half in halves
    )
    if any(right >= left for right, left in product(right_x, left_x)):
        raise Refusal(SIDES_SWAPPED)


def why_implausible(hemithorax: Hemithorax, found: SideFindings) -> str | None:
    """Say, as a clause, why the labels of a side that the scan covers may not be all of its hemithorax."""
    lung, airless_ml = hemithorax[Structure.LUNG], hemithorax[Structure.AIRLESS_LUNG].volume_ml
    if not found.has_fluid and not found.pneumothorax_ml:  # Either can collapse a lung.
        if lung.volume_ml < TRACE_ML:
            return "no aerated lung was found, as in a white-out, after pneumonectomy, or outside the scan"
        if lung.hu.mean() > DENSEST_LUNG_HU:
            return "what was taken for lung is too dense to be aerated"
    if hemithorax.volume_ml > LARGEST_SIDE_ML:
        return "what was taken for lung is too large to be one"
    least_ml = max(SMALLEST_SIDE_ML, SMALLEST_RATIO[hemithorax.side] * hemithorax.opposite[Structure.LUNG].volume_ml)
    if hemithorax.volume_ml < least_ml:
        return "much of the lung is missing, and what fills its place was not identified"
    # Airless lung looks much like fluid, so it is trusted to account for no more than half of a side.
    if airless_ml > hemithorax.volume_ml / 2:
        return "the side is mostly airless lung or mass, from which fluid is hard to tell"
    return None


def looks_like_fluid(mean_hu: float | None) -> bool:
    return mean_hu is None or FLUID_HU[0] <= mean_hu <= FLUID_HU[1]
