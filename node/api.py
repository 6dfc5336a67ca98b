"""Analysis of files from Python, with no server and no database. `pleura segment` is a thin layer over this."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.analysis import Analysis, Progress, choose
from pleura.node.findings import Findings, measure
from pleura.node.refusal import Refusal
from pleura.node.series import PassedOver, Series, Stack, find_files, is_volume_file, read_volume, survey
from pleura.node.series.surveying import NO_DICOM

if TYPE_CHECKING:
    from pleura.nets.segmenter import Segmenter
    from pleura.node.results import Results


@dataclass(frozen=True, eq=False)
class Segmentation:
    findings: Findings
    models: Mapping[str, str]
    volume: Volume = field(repr=False)
    labels: LabelMap = field(repr=False)
    """On the grid of `volume`."""
    paths: tuple[Path, ...] = field(repr=False)
    series: Series | None = field(default=None, repr=False)
    """None for a NIfTI or NRRD file, as `stack` is."""
    stack: Stack | None = field(default=None, repr=False)

    def save(self, folder: str | PathLike[str]) -> Results:
        """Write into `folder` what `pleura segment` writes for one series or volume."""
        from pleura.node.results import write_results, write_volume_results

        if self.stack:
            return write_results(self.stack, self.labels, self.findings, Path(folder), models=self.models)
        return write_volume_results(self.volume, self.labels, self.findings, Path(folder), models=self.models)


def segment(
    source: str | PathLike[str], *, allow_children: bool = False, segmenter: Segmenter | None = None
) -> Segmentation:
    """Analyse one study in a folder, zip or multi-frame file, or one NIfTI or NRRD volume.

    Raises `Refusal` if it can't be analysed, or if there are several studies: `segment_all` takes those.
    """
    found: Segmentation | None = None
    causes: list[PassedOver] = []
    for outcome in segment_all(source, allow_children=allow_children, segmenter=segmenter):
        if isinstance(outcome, PassedOver):
            causes.append(outcome)
        elif found:
            raise Refusal("There are several studies here; give one, or use segment_all.")
        else:
            found = outcome
    if not found:
        raise Refusal(max(causes, key=lambda cause: len(cause.paths)).reason)
    return found


def segment_all(
    source: str | PathLike[str],
    *,
    all_series: bool = False,
    allow_children: bool = False,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
) -> Iterator[Segmentation | PassedOver]:
    """A result for each study, or each series, and a reason for all else. One at a time, so memory stays flat."""
    path = Path(source)
    path.stat()  # A path that doesn't exist is the caller's mistake, not a refusal.
    try:
        if is_volume_file(path):
            yield _segment_volume(path, segmenter, progress)
            return
        with find_files(path) as paths:
            found = survey(paths, allow_children=allow_children)
            if not found.candidates and not found.passed_over:
                raise Refusal(NO_DICOM)
            yield from found.passed_over
            if found.candidates:
                segmenter = segmenter or _current_segmenter()
                for outcome in choose(found.candidates, segmenter, all_series=all_series, progress=progress):
                    yield _segmentation(outcome, segmenter) if isinstance(outcome, Analysis) else outcome
    except Refusal as refusal:
        yield PassedOver(None, str(refusal), (path,))


def _segment_volume(path: Path, segmenter: Segmenter | None, progress: Progress | None) -> Segmentation:
    volume = read_volume(path)
    segmenter = segmenter or _current_segmenter()
    labels = segmenter(volume, progress)
    return Segmentation(measure(volume, labels), segmenter.versions, volume, labels, (path,))


def _segmentation(analysis: Analysis, segmenter: Segmenter) -> Segmentation:
    candidate, stack = analysis.candidate, analysis.stack
    return Segmentation(
        analysis.findings, segmenter.versions, stack.volume, analysis.labels, candidate.paths, candidate.series, stack
    )


def _current_segmenter() -> Segmenter:
    """torch takes seconds to import, which input that its headers rule out need not wait for."""
    from pleura.nets.segmenter import Segmenter

    return Segmenter.load()
