"""The analysis of CT, from DICOM or from volume files."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pleura.nets.volume import Volume
from pleura.node.analysis import Analysis, Decoded, Progress, choose, decode, rivals, with_checks
from pleura.node.cohort.cases import Kind
from pleura.node.cohort.page import Preview, Section
from pleura.node.cohort.pipeline import Analyse, Part
from pleura.node.findings import Findings, Status, measure, wording
from pleura.node.findings.columns import RESULT_COLUMNS, Column, Result
from pleura.node.findings.descriptions import ABNORMAL, LUNG
from pleura.node.refusal import Refusal
from pleura.node.segmentation import Segmentation
from pleura.node.series import Candidate, PassedOver, discover, read_volume
from pleura.node.series.pictures import is_radiograph
from pleura.node.series.pixel_checks import CheckedPixels, check_pixels
from pleura.node.series.ranking import in_order

if TYPE_CHECKING:
    from pleura.nets.segmenter import Segmenter

FOR_CT = "the weights are for CT; name a lung version that was trained on pictures"
PICTURE_GIVEN = f"It is a 2D picture or holds only those, and {FOR_CT}."


class CtMethod:
    """`load` is called when the first case needs the networks, so that a refusal doesn't wait seconds for torch."""

    takes_pictures = False
    columns: Mapping[str, Column] = RESULT_COLUMNS

    def __init__(
        self,
        load: Callable[[], Segmenter],
        *,
        all_series: bool = False,
        allow_children: bool = False,
        keep_going: bool = False,
    ) -> None:
        self._segmenter = cache(load)
        self._all_series, self._allow_children, self._keep_going = all_series, allow_children, keep_going

    def load_networks(self) -> None:
        self._segmenter()

    def split(self, kind: Kind, paths: tuple[Path, ...]) -> Sequence[Part[Segmentation] | PassedOver]:
        if kind is Kind.PICTURE:
            raise Refusal(PICTURE_GIVEN)
        if kind is Kind.VOLUME:
            return [Part(None, paths, partial(self._read_volume, paths[0]))]
        found = discover(paths, allow_children=self._allow_children, keep_going=self._keep_going)
        parts = [
            Part(group[0].series, group[0].paths, partial(self._read_best, group))
            for group in rivals(found.candidates, all_series=self._all_series)
        ]
        return [*map(_explained, found.passed_over), *parts]

    def preview(self, result: Segmentation, document: Result) -> Preview:
        from pleura.node.results.preview_row import draw_preview_row

        findings = result.findings
        rows = [
            (finding.name.capitalize(), *(wording.volume(finding, found) or "" for found in findings.sides.values()))
            for finding in (*ABNORMAL, LUNG)
            if any(map(finding.is_stated, findings.sides.values()))
        ]
        fluid_ml = sum(
            (found.effusion_ml or 0) + (found.possible_effusion_ml or 0) for found in findings.sides.values()
        )
        picture = draw_preview_row(result.volume, result.labels, findings)
        return Preview.of(_section(findings), -fluid_ml, [("", "Right", "Left"), *rows], document["warnings"], picture)

    def _read_volume(self, path: Path) -> Analyse[Segmentation]:
        volume = read_volume(path)
        return partial(self._analyse_volume, path, volume, check_pixels(volume, allow_children=self._allow_children))

    def _analyse_volume(
        self, path: Path, volume: Volume, pixels: CheckedPixels, progress: Progress | None
    ) -> list[Segmentation]:
        segmenter = self._segmenter()
        labels = segmenter(volume, progress)
        findings = with_checks(measure(volume, labels), pixels)
        return [Segmentation(findings, segmenter.versions, volume, findings.keep_reported(labels), (path,))]

    def _read_best(self, candidates: Sequence[Candidate]) -> Analyse[Segmentation]:
        """Decode the candidate that is analysed first. The others are rarely needed."""
        decoded: dict[Candidate, Decoded] = {}
        # After an error, the analysis meets it too, reports it, and tries the next candidate.
        with ThreadPoolExecutor(1) as importer, suppress(Exception):
            importer.submit(import_module, "torch")  # The codecs release the interpreter lock, so the two overlap.
            best = in_order(candidates)[0]
            decoded[best] = decode(best, allow_children=self._allow_children)
        return partial(self._analyse_series, candidates, decoded)

    def _analyse_series(
        self, candidates: Sequence[Candidate], decoded: dict[Candidate, Decoded], progress: Progress | None
    ) -> list[Segmentation | PassedOver]:
        segmenter = self._segmenter()
        outcomes = choose(
            candidates,
            segmenter,
            allow_children=self._allow_children,
            progress=progress,
            keep_going=self._keep_going,
            decoded=decoded,
        )
        return [Segmentation.of(each, segmenter.versions) if isinstance(each, Analysis) else each for each in outcomes]


def _explained(passed_over: PassedOver) -> PassedOver:
    if passed_over.series and passed_over.paths and is_radiograph(passed_over.paths[0]):
        return replace(passed_over, reason=f"It is an X-ray and not a CT, and {FOR_CT}.")
    return passed_over


def _section(findings: Findings) -> Section:
    sides = findings.sides.values()
    if any(
        found.effusion_status is Status.NOT_ASSESSED
        or found.possible_effusion_ml
        or found.effusion_mass_like
        or wording.incidental(found)
        for found in sides
    ):
        return Section.DOUBTFUL
    return Section.WARNED if findings.warnings else Section.PLAIN
