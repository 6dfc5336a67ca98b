"""Reads the outlines that a person has drawn or edited out of a SEG from any viewer."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydicom import Dataset

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Grid, Volume
from pleura.node.findings.correction import layer_of
from pleura.node.masks.names import Meaning, recognise
from pleura.node.masks.seg import Part, refusing_damage, segment_mask, segments
from pleura.node.masks.sides import split_sides
from pleura.node.printable import one_line
from pleura.node.results.provenance import MAKER
from pleura.node.series.attributes import printable_text
from pleura.node.series.seg_reader import SegReader

ORIGIN = "The SEG"


class DrawnSeg:
    """A damaged file raises `Refusal`, here or in `labels`."""

    def __init__(self, path: Path) -> None:
        with refusing_damage(ORIGIN):
            self._reader = SegReader(path)
            header = self._reader.header
            self.creator = _creator(header)
            self.frame_of_reference_uid = printable_text(header, "FrameOfReferenceUID")
            references = header.get("ReferencedSeriesSequence") or ()
            self.series_uids = {printable_text(each, "SeriesInstanceUID") for each in references} - {""}
            self.known = {part: meaning for part in segments(header) if (meaning := recognise(part.name))}
            """The segments that show a structure which pleura outlines."""

    @property
    def drawn(self) -> dict[Part, Meaning]:
        """The known segments, less those of other algorithms. An editor may leave pleura's own marked as automatic."""
        known = self.known.items()
        return {part: meaning for part, meaning in known if part.program is None or part.program.startswith(MAKER)}

    def labels(self, grid: Grid, load_volume: Callable[[], Volume]) -> tuple[LabelMap, set[Label]]:
        """Return the drawn segments on `grid`, and the labels that they speak for.

        An empty segment speaks for its label too. One that names no side speaks for each side on which it lies.
        """
        labels, stated = np.zeros(grid.shape, np.uint8), set()
        for part, meaning in sorted(self.drawn.items(), key=lambda each: layer_of(each[1].label)):
            with refusing_damage(ORIGIN):
                # Messages are logged, so they get the plain meaning and not the viewer's free text.
                mask = segment_mask(self._reader, replace(part, name=f"of the {meaning}"), grid)
            if meaning.side:
                masks = {meaning.side: mask}
            else:
                halves = split_sides(mask, load_volume(), meaning.structure) if mask.any() else {}
                masks = {side: half for side, half in halves.items() if half.any()}
            for side, own in masks.items():
                stated.add(label := side.label(meaning.structure))
                np.copyto(labels, label.value, where=own)
        return labels, stated


def _creator(header: Dataset) -> str:
    name = str(header.get("ContentCreatorName") or "")
    with suppress(UnicodeError):  # dcmqi writes the name in UTF-8, and declares Latin-1.
        name = name.encode("latin-1").decode()
    return one_line(name[:200].replace("^", " "))
