"""The Python API for analysing files, with no server and no database. `pleura segment` is a thin layer over it."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pleura.nets.files import replacing
from pleura.nets.labels import Label as Label  # `pleura.node` exports it.
from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.analysis import Analysis, Progress, choose, with_checks
from pleura.node.findings import Findings, measure
from pleura.node.refusal import Refusal
from pleura.node.series import PassedOver, SeriesIdentity, Stack, discover, find_files, is_volume_file, read_volume
from pleura.node.series.discovery import NO_DICOM
from pleura.node.series.pixel_checks import check_pixels

if TYPE_CHECKING:
    from pleura.nets.segmenter import Segmenter
    from pleura.node.results import Results


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The result of analysing one series or volume. Its warnings and labels are the same that `save` writes."""

    findings: Findings
    models: Mapping[str, str]
    volume: Volume = field(repr=False)
    labels: LabelMap = field(repr=False)
    """The label of each voxel, on the grid of `volume`."""
    paths: tuple[Path, ...] = field(repr=False)
    series: SeriesIdentity | None = field(default=None, repr=False)
    """The DICOM series that was analysed. This and `stack` are None for a NIfTI or NRRD file."""
    stack: Stack | None = field(default=None, repr=False)

    def save(self, folder: str | PathLike[str], *, outlines: bool = False) -> Results:
        """Write into `folder` what `pleura segment` writes for one series or volume, with or without `--outlines`."""
        from pleura.node.results import write_results, write_volume_results

        if not self.stack:
            return write_volume_results(self.volume, self.labels, self.findings, Path(folder), models=self.models)
        results = write_results(
            self.stack, self.labels, self.findings, Path(folder), models=self.models, outlines=outlines
        )
        if png := results.summary_png:  # Whoever analyses files may have no DICOM viewer to check the outlines in.
            with replacing(Path(folder, "summary.png")) as file:
                file.write(png)
        return results


def segment(
    source: str | PathLike[str], *, allow_children: bool = False, segmenter: Segmenter | None = None
) -> Segmentation:
    """Analyse one study in a folder, zip or multi-frame file, or one NIfTI or NRRD volume.

    Raises `Refusal` if it can't be analysed, or if there are several studies: `segment_all` takes those.
    """
    causes = []
    for outcome in _outcomes(Path(source), segmenter, allow_children=allow_children, one_study=True):
        if isinstance(outcome, Segmentation):
            return outcome
        causes.append(outcome)
    raise Refusal(max(causes, key=lambda cause: len(cause.paths)).reason)


def segment_all(
    source: str | PathLike[str],
    *,
    all_series: bool = False,
    allow_children: bool = False,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
    keep_going: bool = False,
) -> Iterator[Segmentation | PassedOver]:
    """Yield a `Segmentation` for each study, or with `all_series` for each series, and a `PassedOver` for the rest.

    Results are computed one at a time, so memory does not grow with their number.

    With `keep_going`, an unexpected error in one series is not raised, but yielded as a `PassedOver` that is `faulted`.
    """
    return _outcomes(
        Path(source), segmenter, progress, allow_children=allow_children, all_series=all_series, keep_going=keep_going
    )


def _outcomes(
    path: Path,
    segmenter: Segmenter | None,
    progress: Progress | None = None,
    *,
    allow_children: bool,
    all_series: bool = False,
    one_study: bool = False,
    keep_going: bool = False,
) -> Iterator[Segmentation | PassedOver]:
    path.stat()  # A path that doesn't exist is the caller's mistake, not a refusal.
    try:
        if is_volume_file(path):
            yield _segment_volume(path, segmenter, progress, allow_children)
            return
        with find_files(path) as paths:
            found = discover(paths, allow_children=allow_children, keep_going=keep_going)
            if not found.candidates and not found.passed_over:
                raise Refusal(NO_DICOM)
            if one_study and len({candidate.series.study for candidate in found.candidates}) > 1:
                raise Refusal("There are several studies here; give one, or use segment_all.")
            yield from found.passed_over
            if found.candidates:
                segmenter = segmenter or _current_segmenter()
                outcomes = choose(
                    found.candidates,
                    segmenter,
                    all_series=all_series,
                    allow_children=allow_children,
                    progress=progress,
                    keep_going=keep_going,
                )
                for outcome in outcomes:
                    yield _segmentation(outcome, segmenter) if isinstance(outcome, Analysis) else outcome
    except Refusal as refusal:
        yield PassedOver(None, str(refusal), (path,))


def _segment_volume(
    path: Path, segmenter: Segmenter | None, progress: Progress | None, allow_children: bool
) -> Segmentation:
    volume = read_volume(path)
    pixels = check_pixels(volume, allow_children=allow_children)
    segmenter = segmenter or _current_segmenter()
    labels = segmenter(volume, progress)
    findings = with_checks(measure(volume, labels), pixels)
    return Segmentation(findings, segmenter.versions, volume, findings.keep_reported(labels), (path,))


def _segmentation(analysis: Analysis, segmenter: Segmenter) -> Segmentation:
    candidate, stack = analysis.candidate, analysis.stack
    findings = analysis.findings.with_warnings(stack.warnings)
    labels = findings.keep_reported(analysis.labels)
    return Segmentation(findings, segmenter.versions, stack.volume, labels, candidate.paths, candidate.series, stack)


def _current_segmenter() -> Segmenter:
    """Load the networks. The import is here so that refusing an input doesn't wait seconds for torch."""
    from pleura.nets.device import choose_device
    from pleura.nets.segmenter import Segmenter

    device, warning = choose_device()
    if warning:
        logging.getLogger(__name__).warning("%s", warning)
    return Segmenter.load(device=device)
