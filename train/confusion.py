"""How much of each true label got each reported one. Training's scores and the evaluation's both start here."""

from collections.abc import Sequence
from math import nan

import numpy as np

from pleura.nets.boxes import bounding_box
from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Floats, Grid

VALUES = len(Label) + 1


def confusion(truth: LabelMap, reported: LabelMap, grid: Grid | None) -> Floats:
    """Millilitres by true label and then by reported label, or pixels for a picture, which has no `grid`."""
    box = bounding_box(truth | reported)
    counts = np.zeros((len(truth), VALUES**2))
    for row, true, found in zip(counts[box[0]], truth[box], reported[box], strict=True):
        row[:] = np.bincount((true * VALUES + found).ravel(), minlength=VALUES**2)
    counts[:, 0] += truth[0].size - counts.sum(1)
    return ((grid.voxel_ml if grid else np.ones(len(truth))) @ counts).reshape(VALUES, VALUES)


def dice(confused: Floats, labels: Sequence[Label]) -> float:
    """A voxel on the wrong side is wrong. NaN where nothing is labelled: any report there is a false alarm instead."""
    inside = list(labels)
    labelled, reported = confused[inside].sum(), confused[:, inside].sum()
    return float(2 * confused.diagonal()[inside].sum() / (labelled + reported)) if labelled else nan
