"""Checks that a label map fits its scan.

A mask with a wrong affine, or the mask of another scan, can lie inside the image and still be nonsense.
"""

import numpy as np
from scipy import ndimage

from pleura.nets.labels import REPORTED, Label, LabelMap, Structure
from pleura.nets.volume import Floats, Volume
from pleura.node.findings import Side
from pleura.node.findings.geometry import find_regions
from pleura.node.masks.names import Meaning
from pleura.node.masks.placement import mask_mismatch
from pleura.node.masks.sides import midline_mm
from pleura.node.refusal import Refusal

EXPECTED_HU = {Structure.LUNG: (-1100, -300), Structure.EFFUSION: (-200, 150), Structure.PNEUMOTHORAX: (-1100, -500)}
"""The range in which the median of each structure must lie."""
SMALLEST_CHECKED_ML = 10
MEDIASTINUM_MM = 15
"""A voxel counts as lying on the other side only when it is this far past the midline."""
LARGEST_SHARE_ACROSS = 0.3


def check_labels(labels: LabelMap, volume: Volume) -> None:
    """Raise `Refusal` if a structure lies on the wrong tissue or the wrong side, or is drawn on only some slices."""
    middle_mm, regions = midline_mm(volume, labels), find_regions(volume, labels)
    for meaning in (Meaning(structure, side) for structure in REPORTED for side in Side):
        region = regions[meaning.label]
        if region.volume_ml < SMALLEST_CHECKED_ML:
            continue
        low, high = EXPECTED_HU[meaning.structure]
        if not low < (median := np.median(region.hu)) < high:
            raise mask_mismatch(f"of the {meaning}", f"it lies on {median:.0f} HU, which is no {meaning.structure}")
        if _share_across(region.positions_mm[:, 0] - middle_mm, meaning) > LARGEST_SHARE_ACROSS:
            raise Refusal(
                f"Much of its {meaning} lies on the patient's other side; "
                "check which label is which, and that the image is not mirrored."
            )
        if _skips_slices(labels, meaning.label):
            raise Refusal(f"Its {meaning} is drawn on only some of the slices; interpolate between them first.")


def _share_across(x_mm: Floats, meaning: Meaning) -> float:
    return float(np.mean((x_mm if meaning.side is Side.RIGHT else -x_mm) > MEDIASTINUM_MM))


def _skips_slices(labels: LabelMap, label: Label) -> bool:
    drawn = np.array([(plane == label.value).any() for plane in labels])
    runs = ndimage.label(drawn)[1]
    return runs >= 5 and runs > 0.6 * drawn.sum()
