"""Segments and measures a candidate series. `pleura segment` and the worker share this code, which writes nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, measure
from pleura.node.findings.coverage import FLUID_END_MM
from pleura.node.findings.record import CorrectedSegment
from pleura.node.grouping import grouped
from pleura.node.refusal import Refusal
from pleura.node.selection import ChestCoverage, select_series
from pleura.node.series import Candidate, PassedOver, Stack
from pleura.node.series.attributes import Attributes
from pleura.node.series.eligibility import ADULT_YEARS, stated_years
from pleura.node.series.pixel_checks import CheckedPixels, check_pixels
from pleura.node.series.steps import check_no_gap_in_chest

Progress = Callable[[float], None]
Segment = Callable[[Volume, Progress | None], LabelMap]
Decoded = tuple[Stack, CheckedPixels]


@dataclass(frozen=True, eq=False)
class Analysis:
    candidate: Candidate
    stack: Stack
    labels: LabelMap
    findings: Findings

    @property
    def coverage(self) -> ChestCoverage:
        return ChestCoverage.of(self.findings)


def decode(candidate: Candidate, *, allow_children: bool) -> Decoded:
    """Decode a candidate and check its pixels. Raises Refusal if they are unusable."""
    stack = candidate.load()
    stated_adult = (stated_years(Attributes.of(stack.header)) or 0) >= ADULT_YEARS
    return stack, check_pixels(stack.volume, allow_children=allow_children, stated_adult=stated_adult)


def analyse(
    candidate: Candidate,
    segmenter: Segment,
    progress: Progress | None = None,
    *,
    allow_children: bool = False,
    corrections: Sequence[CorrectedSegment] = (),
    decoded: Decoded | None = None,
) -> Analysis | PassedOver:
    """Decode, check, segment and measure one candidate. If its pixels are unusable, return the refusal instead."""
    try:
        stack, pixels = decoded or decode(candidate, allow_children=allow_children)
        labels = segmenter(stack.volume, progress)
        check_no_gap_in_chest(stack.volume.grid, labels, FLUID_END_MM)
        position = str(stack.header.get("PatientPosition") or "")
        findings = measure(stack.volume, labels, patient_position=position, corrections=corrections)
    except Refusal as refusal:
        return PassedOver(candidate.series, str(refusal), candidate.paths)
    findings = replace(findings, series_drawbacks=tuple(each.name for each in candidate.drawbacks))
    return Analysis(candidate, stack, labels, with_checks(findings, pixels))


def with_checks(findings: Findings, pixels: CheckedPixels) -> Findings:
    return replace(findings, lung_air_ml=round(pixels.lung_air_ml)).with_warnings(pixels.warnings)


def rivals(candidates: Iterable[Candidate], *, all_series: bool = False) -> list[list[Candidate]]:
    """Group the candidates that compete for one result: those of a study, or with `all_series` those of a series."""
    return list(grouped(candidates, lambda each: each.series if all_series else each.series.study).values())


def choose(
    candidates: Iterable[Candidate],
    segmenter: Segment,
    *,
    allow_children: bool = False,
    progress: Progress | None = None,
    keep_going: bool = False,
    decoded: dict[Candidate, Decoded] | None = None,
) -> Iterator[Analysis | PassedOver]:
    """Yield the analysis of the best of some rivals, after a reason for every other.

    `progress` starts again from 0 for each candidate that is analysed. With `keep_going`, an unexpected error
    does not end the run: its candidate is passed over and marked as `faulted`. `decoded` holds the candidates that were
    decoded beforehand, and each is removed when it is used, to free its memory.
    """

    def attempt(candidate: Candidate) -> Analysis | PassedOver:
        ready = decoded.pop(candidate, None) if decoded else None
        try:
            return analyse(candidate, segmenter, progress, allow_children=allow_children, decoded=ready)
        except Exception as error:
            if not keep_going:
                raise
            return PassedOver.after(error, candidate.series, candidate.paths)

    selection = select_series(candidates, attempt)
    yield from selection.passed_over.values()
    if selection.chosen:
        yield selection.chosen
