"""Decides whose label each structure of a reviewed result is.

A structure is an expert's only if none of its outlines is still the networks'. An outline that a reader merely kept
would give those weights a Dice of 1, so it is model-labelled: trained on, and never scored.
"""

import numpy as np
from scipy import ndimage

from pleura.nets.boxes import bounding_box
from pleura.nets.labels import Label, LabelMap, Structure
from pleura.nets.volume import Grid
from pleura.node.findings import Findings, Side, Status
from pleura.node.findings.correction import SMALLEST_DRAWN_ML, corrected_labels
from pleura.node.masks.names import Meaning
from pleura.train.importing.source_case import PAINT_ORDER, MaskSet


def reviewed_masks(
    grid: Grid, labels: LabelMap, findings: Findings, original: LabelMap | None, original_findings: Findings
) -> MaskSet:
    """`labels` is what the reviewed result shows, and `original` what the networks drew, if that is still known."""
    masks, corrected = MaskSet(), corrected_labels(findings.corrections)

    def was_redrawn(side: Side, structure: Structure) -> bool:
        if side.label(structure) not in corrected:
            return False
        if original is not None:
            return _redrawn_ml(grid, labels, original, structure, side.label(structure)) >= SMALLEST_DRAWN_ML
        # Only a finding that has grown is sure to be more than the networks' outline less some parts.
        now_ml, before_ml = (
            getattr(each.sides[side], f"{structure}_ml") or 0 for each in (findings, original_findings)
        )
        return structure is not Structure.LUNG and now_ml - before_ml >= SMALLEST_DRAWN_ML

    for structure in PAINT_ORDER:
        untouched = [side for side in Side if side.label(structure) not in corrected]
        outlined = [side for side in Side if side.label(structure) in findings.reported_labels]
        if any(getattr(findings.sides[side], f"{structure}_status") is Status.NOT_ASSESSED for side in untouched):
            masks.notes.append(f"The {structure} is not assessed on a side, so it counts as unlabelled.")
            continue
        is_touched = len(untouched) < len(Side)
        if structure is Structure.PNEUMOTHORAX and not (outlined or is_touched):
            continue  # A result without gas doesn't rule it out, so its reader has not agreed that there is none.
        masks.complete.add(structure)
        for side in outlined:
            masks.add(Meaning(structure, side), labels == side.label(structure).value)
        kept = [side for side in outlined if not was_redrawn(side, structure)]
        if kept or not is_touched:
            masks.automatic.add(structure)
        if kept and is_touched:
            masks.notes.append(
                f"The {kept[0]} {structure} keeps pleura's outline, so the {structure} is model-labelled."
            )
    return masks


def _redrawn_ml(grid: Grid, labels: LabelMap, original: LabelMap, structure: Structure, label: Label) -> float:
    """How much a reader changed an outline, other than by removing whole parts or editing what is painted over it."""
    now, before = labels == label.value, original == label.value
    box = bounding_box(now | before)
    parts, _ = ndimage.label(before[box])
    changed = np.zeros_like(now)
    changed[box] = now[box] != np.isin(parts, np.unique(parts[now[box] & before[box]]))
    above = [each.value for other in PAINT_ORDER[PAINT_ORDER.index(structure) + 1 :] for each in other.labels]
    changed[box] &= ~np.isin(labels[box], above) & ~np.isin(original[box], above)
    return grid.volume_ml(changed)
