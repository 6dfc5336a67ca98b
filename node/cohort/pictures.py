"""The analysis of 2D pictures and X-rays, by a lung version that was trained on pictures."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING

from pleura.node.analysis import Progress
from pleura.node.cohort.cases import Kind
from pleura.node.cohort.page import Preview, Section
from pleura.node.cohort.pipeline import Part
from pleura.node.findings.columns import RESULT_COLUMNS, Column, Result
from pleura.node.findings.pictures import measure_picture
from pleura.node.refusal import Refusal
from pleura.node.segmentation import PictureSegmentation
from pleura.node.series import PassedOver
from pleura.node.series.pictures import FOR_PICTURES, Picture, is_radiograph, read_picture

if TYPE_CHECKING:
    from pleura.nets.pictures import PictureSegmenter


class PictureMethod:
    """`load` is called when the first case needs the network."""

    takes_pictures = True
    columns: Mapping[str, Column] = {
        **{key: itemgetter(key) for key in ("rows", "columns", "lung_pixels", "lung_percent")},
        **{key: RESULT_COLUMNS[key] for key in ("lung_model", "warnings")},
    }

    def __init__(self, load: Callable[[], PictureSegmenter]) -> None:
        self._segmenter = cache(load)

    def load_networks(self) -> None:
        self._segmenter()

    def split(self, kind: Kind, paths: tuple[Path, ...]) -> Sequence[Part[PictureSegmentation] | PassedOver]:
        """A study with no X-ray is refused once, for the cause that its first file gives."""
        if kind is Kind.VOLUME:
            raise Refusal(f"It is a volume, and {FOR_PICTURES}.")
        radiographs = [Part(None, (path,), partial(self.read, path)) for path in paths if is_radiograph(path)]
        return radiographs or [Part(None, paths, partial(self.read, paths[0]))]

    def read(self, path: Path) -> Callable[[Progress | None], list[PictureSegmentation]]:
        return partial(self._analyse, path, read_picture(path))

    def preview(self, result: PictureSegmentation, document: Result) -> Preview:
        from pleura.node.results.pictures import draw_thumbnail

        findings = result.findings
        section = Section.DOUBTFUL if findings.warnings else Section.PLAIN
        picture = draw_thumbnail(result.picture.pixels, result.labels)
        return Preview.of(section, 0, [("Lungs", findings.share)], document["warnings"], picture)

    def _analyse(self, path: Path, picture: Picture, _: Progress | None) -> list[PictureSegmentation]:
        segmenter = self._segmenter()
        labels = segmenter(picture.pixels)
        findings = measure_picture(labels)
        if picture.unreferable:
            findings = replace(findings, warnings=(*findings.warnings, picture.unreferable))
        return [PictureSegmentation(findings, segmenter.versions, picture, labels, (path,))]
