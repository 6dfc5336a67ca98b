"""Looks up the masks in one of pleura's own SEGs by slice."""

from pathlib import Path

import numpy as np

from pleura.nets.labels import LabelMap
from pleura.node.findings.correction import LABEL_OF
from pleura.node.series import Frame
from pleura.node.series.seg_reader import SegReader


class ResultMasks:
    """Holds only an index of the SEG, which has a frame for every segment on every slice. Masks are read on demand."""

    def __init__(self, path: Path) -> None:
        seg = SegReader(path)
        self._numbers = {LABEL_OF[each.SegmentLabel]: each.SegmentNumber for each in seg.header.SegmentSequence}
        self._frames = {label: seg.frames_of(number) for label, number in self._numbers.items()}
        self._pixels = seg.pixels
        first = next(iter(self._frames.values()))
        self.sources = {seg.source(frame): position for position, frame in enumerate(first)}
        """Each slice that the SEG refers to, with its position among a segment's frames. All segments share it."""

    def labels_on(self, source: Frame) -> LabelMap:
        labels = np.zeros(self._pixels.shape, np.uint8)
        for label, number in self._numbers.items():
            (mask,) = self._pixels.masks(number, [self._frames[label][self.sources[source]]])
            np.copyto(labels, label.value, where=mask)
        return labels
