"""From candidates to findings. `pleura segment` and the worker both come through here, and nothing here writes."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pleura.nets.labels import LabelMap
from pleura.nets.volume import Volume
from pleura.node.findings import Findings, measure
from pleura.node.findings.coverage import FLUID_END_MM
from pleura.node.refusal import Refusal
from pleura.node.series import Candidate, PassedOver, Stack
from pleura.node.series.limits import bounds_mm
from pleura.node.series.passes import grouped
from pleura.node.series.ranking import why_worse
from pleura.node.series.steps import check_no_gap_in_chest

Progress = Callable[[float], None]
Segment = Callable[[Volume, Progress | None], LabelMap]

FURTHER_MM = 10
"""A series that reaches no further than this beyond one that cuts the chest off would cut it off too."""
FULLER = 1.05
"""Of two series that both cut the chest off, the worse must show this much more of it to be chosen."""


@dataclass(frozen=True, eq=False)
class Analysis:
    candidate: Candidate
    stack: Stack
    labels: LabelMap
    findings: Findings


def analyse(candidate: Candidate, segmenter: Segment, progress: Progress | None = None) -> Analysis:
    """Raises Refusal, whose text the user reads."""
    stack = candidate.load()
    labels = segmenter(stack.volume, progress)
    check_no_gap_in_chest(stack.volume.grid, labels, FLUID_END_MM)
    findings = measure(stack.volume, labels, patient_position=str(stack.header.get("PatientPosition") or ""))
    return Analysis(candidate, stack, labels, findings)


def choose(
    candidates: Iterable[Candidate],
    segmenter: Segment,
    *,
    all_series: bool = False,
    progress: Progress | None = None,
    keep_going: bool = False,
) -> Iterator[Analysis | PassedOver]:
    """One analysis for each study, or for each series, and for every other candidate the reason why not.

    `candidates` come best first. `progress` starts again from 0 with each one that is tried. With
    `keep_going`, an unexpected error costs only its own candidate, which is passed over as `faulted`.
    """
    for rivals in grouped(candidates, lambda each: each.series if all_series else each.series.study).values():
        yield from _best_of(rivals, segmenter, progress, keep_going)


def _best_of(
    rivals: list[Candidate], segmenter: Segment, progress: Progress | None, keep_going: bool
) -> Iterator[Analysis | PassedOver]:
    best: Analysis | None = None
    tried, sound = set(), []
    for candidate in rivals:
        if best is None or _may_show_more(candidate, best):
            try:
                best = _fuller(best, analyse(candidate, segmenter, progress))
            except Refusal as refusal:
                yield PassedOver(candidate.series, str(refusal), candidate.paths)
                continue
            except Exception as error:
                if not keep_going:
                    raise
                yield PassedOver.after(error, candidate.series, candidate.paths)
                continue
            tried.add(candidate)
        sound.append(candidate)
    if best is None:
        return
    chosen = best.candidate
    for candidate in sound:
        if candidate is not chosen:
            shows_less = candidate in tried and candidate.rank <= chosen.rank
            reason = "this one shows less of the chest" if shows_less else why_worse(candidate, chosen)
            other = "another volume of the same series" if candidate.series == chosen.series else str(chosen.series)
            yield PassedOver(candidate.series, f"Passed over for {other}: {reason}.", candidate.paths, refused=False)
    yield best


def _may_show_more(candidate: Candidate, best: Analysis) -> bool:
    if best.findings.complete and not best.findings.ends_in_lungs:
        return False
    if candidate.slices[0].image.frame_of_reference_uid != best.candidate.slices[0].image.frame_of_reference_uid:
        return True
    (low, high), (seen_low, seen_high) = bounds_mm(candidate.grid), bounds_mm(best.candidate.grid)
    return bool((low < seen_low - FURTHER_MM).any() or (high > seen_high + FURTHER_MM).any())


def _fuller(best: Analysis | None, new: Analysis) -> Analysis:
    if best is None:
        return new
    wins = (new.findings.complete, _chest_ml(new.findings)) > (
        best.findings.complete,
        FULLER * _chest_ml(best.findings),
    )
    return new if wins else best


def _chest_ml(findings: Findings) -> float:
    return sum(side.lung_ml + (side.effusion_ml or 0) for side in findings.sides.values())
