"""The images of one result, with its outlines, in each plane."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pleura.nets.volume import AIR_HU
from pleura.node.findings import Findings
from pleura.node.intake.spool import Spool
from pleura.node.results.orientation import DisplayOrientation
from pleura.node.series import discover
from pleura.node.web.viewer.guide import describe
from pleura.node.web.viewer.parts import PartMap, Parts
from pleura.node.web.viewer.reformats import cut, patient_grids
from pleura.node.web.viewer.result_masks import ResultMasks
from pleura.node.web.viewer.voxels import CHANGED, NoSlices, Voxels

HU_BITS = 13


class Slices:
    def __init__(self, images: Iterable[Path], seg: Path, findings: Findings, spool: Spool) -> None:
        masks = ResultMasks(seg)
        for candidate in discover(images, allow_children=True).candidates:
            if {each.source for each in candidate.slices} == masks.sources.keys():
                break
        else:
            raise NoSlices(CHANGED)
        self.findings = findings
        self.parts = Parts(candidate.grid, (masks.labels_on(each.source) for each in candidate.slices))
        self._voxels = Voxels(candidate, spool)
        self._own = DisplayOrientation.of(candidate.grid)
        reformats = {name: DisplayOrientation.of(grid) for name, grid in patient_grids(candidate.grid).items()}
        self._planes = reformats | {self._own.plane: self._own}
        numbers = [each.source.number or each.number for each in candidate.slices]
        self.guide = describe(self._own, list(self._planes.values()), numbers, self.parts, findings)

    def pixels(self, plane: str, index: int) -> tuple[NDArray[np.uint16], PartMap]:
        """One slice as it is shown: each pixel's HU above air with its label in the high bits, and its part."""
        shown = self._planes[plane]
        if shown is self._own:
            hu, parts = self._voxels.of_slice(shown.order[index]), self.parts.in_slice(shown.order[index])
        else:
            hu, parts = cut(self._own.grid, self._voxels.whole(), self.parts, shown.grid, shown.order[index])
        packed = (hu.clip(AIR_HU, AIR_HU + 2**HU_BITS - 1) - AIR_HU).astype("<u2")
        packed |= self.parts.label_of[parts].astype("<u2") << HU_BITS
        return shown.apply(packed), shown.apply(parts)
