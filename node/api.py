"""The Python API for analysing files, with no server and no database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pleura.nets.labels import Label as Label  # `pleura.node` exports it.
from pleura.node.analysis import Progress
from pleura.node.cohort.cases import Kind
from pleura.node.cohort.ct import PICTURE_GIVEN, CtMethod
from pleura.node.cohort.pictures import PictureMethod
from pleura.node.cohort.pipeline import Part, Pipeline, clean_up
from pleura.node.cohort.run import CohortRun
from pleura.node.cohort.search import CaseSearch
from pleura.node.cohort.weights import Weights
from pleura.node.findings import Findings as Findings
from pleura.node.refusal import Refusal
from pleura.node.segmentation import PictureSegmentation, Segmentation
from pleura.node.series import PassedOver, find_files, is_volume_file
from pleura.node.series.discovery import NO_DICOM
from pleura.node.series.pictures import is_picture

if TYPE_CHECKING:
    from pleura.nets.segmenter import Segmenter

Source = str | PathLike[str]


def segment(source: Source, *, allow_children: bool = False, segmenter: Segmenter | None = None) -> Segmentation:
    """Analyse one study in a folder, zip or multi-frame file, or one NIfTI or NRRD volume.

    Raises `Refusal` if it can't be analysed, or if there are several studies: `segment_all` takes those.
    """
    path = _existing(source)
    kind = Kind.VOLUME if is_volume_file(path) else Kind.PICTURE if is_picture(path) else Kind.DICOM
    method = _ct_method(segmenter, allow_children=allow_children)
    with find_files(path) as paths:
        found = method.split(kind, tuple(paths))
        if len(parts := [each for each in found if isinstance(each, Part)]) > 1:
            raise Refusal("There are several studies here; give one, or use segment_all.")
        outcomes = [*found, *(outcome for part in parts for outcome in part.read()(None))]
    if outcomes and isinstance(outcomes[-1], Segmentation):
        return outcomes[-1]
    causes = [each for each in outcomes if isinstance(each, PassedOver)]
    raise Refusal(max(causes, key=lambda cause: len(cause.paths)).reason if causes else NO_DICOM)


def segment_all(
    source: Source | Iterable[Source],
    *,
    all_series: bool = False,
    allow_children: bool = False,
    segmenter: Segmenter | None = None,
    progress: Progress | None = None,
    keep_going: bool = False,
) -> Iterator[Segmentation | PassedOver]:
    """Yield a `Segmentation` for each volume and study (with `all_series`, series), and a `PassedOver` for the rest.

    The next case is read while one is analysed, and memory does not grow with their number.

    With `keep_going`, an unexpected error in one series is not raised, but yielded as a `PassedOver` that is `faulted`.
    """
    method = _ct_method(segmenter, all_series=all_series, allow_children=allow_children, keep_going=keep_going)
    pipeline = Pipeline(method, keep_going, progress)
    search = CaseSearch(_paths(source))
    with pipeline.reading(search) as steps, search:
        for step in map(pipeline.analysed, steps):
            yield from (replace(outcome, paths=step.case.as_given(outcome.paths)) for outcome in step.outcomes)
            clean_up(step)


def segment_cohort(
    source: Source | Iterable[Source],
    out: Source,
    *,
    all_series: bool = False,
    allow_children: bool = False,
    outlines: bool = False,
    anatomy: str | None = None,
    lung: str | None = None,
    effusion: str | None = None,
    device: str | None = None,
) -> list[dict[str, Any]]:
    """Do all that `pleura segment` does with these options, and return the rows of its results.csv."""
    weights = Weights.named(anatomy, lung, effusion, device)
    options = {"all_series": all_series, "allow_children": allow_children, "outlines": outlines}
    return CohortRun(_paths(source), Path(out), weights, **options).run()


def segment_picture(source: Source, *, lung: str, device: str | None = None) -> PictureSegmentation:
    """Find the lungs in one picture or DICOM X-ray, with the version `lung`, which was trained on pictures.

    Raises `Refusal` if the file is neither, or if the version is for CT.
    """
    path, weights = _existing(source), Weights.named(lung=lung, device=device)
    if not weights.are_for_pictures:
        raise Refusal(PICTURE_GIVEN)
    return PictureMethod(weights.picture_segmenter).read(path)(None)[0]


def _ct_method(segmenter: Segmenter | None, **options: bool) -> CtMethod:
    return CtMethod(lambda: segmenter or Weights.named().segmenter(), **options)


def _existing(source: Source) -> Path:
    Path(source).stat()  # A path that doesn't exist is the caller's mistake, not a refusal.
    return Path(source)


def _paths(source: Source | Iterable[Source]) -> list[Path]:
    return [_existing(each) for each in ([source] if isinstance(source, str | PathLike) else source)]
