"""Measures a published result's outlines again, as they were or with a reader's correction."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import select

from pleura.nets.labels import Label, LabelMap
from pleura.nets.volume import Volume
from pleura.node.analysis import Analysis, analyse
from pleura.node.findings import Findings
from pleura.node.findings.correction import LABEL_OF, corrected_labels, redraw
from pleura.node.findings.outlines import Outlines
from pleura.node.findings.plausibility import SIDES_SWAPPED
from pleura.node.findings.record import CorrectedSegment
from pleura.node.intake.checksums import DamagedResult, check_result, damaged_images
from pleura.node.intake.spool import Spool
from pleura.node.jobs.actions import IMAGES_DELETED
from pleura.node.jobs.identify import digest
from pleura.node.jobs.instances import corrected_since
from pleura.node.masks.drawn_seg import DrawnSeg
from pleura.node.refusal import Refusal
from pleura.node.series import Candidate, PassedOver, discover
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Correction, Instance, Job, Series
from pleura.node.worker.inference import CheckedSegmenter

LABELS_FILE = "labels.npz"
"""The file in a result's folder that holds its whole label map, with the labels that no SEG shows."""
DAMAGED = "The node's disk has damaged or lost {} of its {} images; check the disk, and send the series again."
IMAGES_CHANGED = (
    "The images that job {0} measured have changed since, so no outline drawn on them fits; "
    "for a new result, use `pleura jobs retry {0} --again --discard-correction`."
)
WRONG_SIDE = "A right one lies to the left of a left one; check the side in each segment's name."
LATER_IMAGES = "The series has gained images since these outlines were drawn ({}), which are not measured."


class DamagedImages(Exception):
    """The text tells the user what to do. Unlike a refusal, it holds only until the images are sent again."""


@dataclass(frozen=True)
class Remeasured:
    analysis: Analysis
    models: Mapping[str, str]
    """The versions that drew whatever no reader did."""


class MeasuredSeries:
    """The images that a published result was made from, without any that joined its series later."""

    def __init__(self, database: Database, spool: Spool, result: Job) -> None:
        self._database, self._spool, self.result = database, spool, result
        with database.read() as session:
            correction = session.get(Correction, result.correction_id) if result.correction_id else None
            self.original = session.get_one(Job, correction.original_id if correction else result.id)
            """The job with the networks' own result."""
            self._series = session.get_one(Series, result.series_id)
            files = select(Instance.id, Instance.uid, Instance.digest).filter_by(series_id=result.series_id)
            measured = set(
                session.scalars(files.where(Instance.read_by(self.original)).with_only_columns(Instance.uid))
            )
            current = session.execute(files.where(Instance.current())).all()
        self._files = [each for each in current if each.uid in measured]
        self._later_images = len(current) - len(self._files)
        self.last_instance_id = max((each.id for each in self._files), default=0)

    @property
    def has_images(self) -> bool:
        return all(each.digest for each in self._files)

    @property
    def has_label_map(self) -> bool:
        return self._file(self.result, LABELS_FILE) is not None

    @cached_property
    def candidate(self) -> Candidate:
        """Raises `Refusal` or `DamagedImages`."""
        if not self.has_images:
            raise Refusal(IMAGES_DELETED)
        paths = sorted(self._spool.image(self._series.identity, each.digest) for each in self._files)
        if damaged := damaged_images(paths):
            raise DamagedImages(DAMAGED.format(len(damaged), len(paths)))
        corrected = corrected_since(self._database, self.original)
        for each in discover(paths, allow_children=True, raise_io_errors=True).candidates:
            is_unchanged = corrected.isdisjoint(image.sop_instance_uid for image in each.images)
            if is_unchanged and sources_of(each) == self.original.sources:
                return each
        raise Refusal(IMAGES_CHANGED.format(self.result.id))

    def labels_in(self, seg: DrawnSeg) -> tuple[LabelMap, set[Label]]:
        """Return the SEG's label map on this series' voxels, and the segments that it speaks for."""
        return seg.labels(self.candidate.grid, cache(lambda: self.candidate.load().volume))

    def checksums(self, result: Job) -> dict[str, Any]:
        """Return the checksums of the segments of one of the series' results. Earlier releases stored none."""
        if result.outline_checksums is not None or not (seg := self._file(result, "seg.dcm")):
            return result.outline_checksums or {}
        labels, segments = self.labels_in(DrawnSeg(seg))
        return Outlines.of(labels).checksums(segments)

    def shown_labels(self, result: Job) -> LabelMap | None:
        """Return the outlines that one of the series' results shows, or None if its files are gone."""
        if stored := self._file(result, LABELS_FILE):
            labels = Outlines.from_bytes(stored.read_bytes()).labels()
            return Findings.from_json(result.result or {}).keep_reported(labels)
        seg = self._file(result, "seg.dcm")  # Earlier releases stored no label map.
        return self.labels_in(DrawnSeg(seg))[0] if seg else None

    def measure(self, segmenter: CheckedSegmenter, correction: Correction | None = None) -> Remeasured:
        """Measure the result's outlines, with `correction` applied to them. Raises `Refusal` or `DamagedImages`.

        The networks run only if the result's label map has expired, and they then fill in what no reader supplied.
        """
        corrections = _corrections_in(self.result)
        if correction:
            corrections = (*corrections, *self._changes(correction))
        models = dict((self.result.result or {})["models"])

        def labels_of(result: Job, volume: Volume) -> LabelMap:
            if stored := self._file(result, LABELS_FILE):
                return Outlines.from_bytes(stored.read_bytes()).labels()
            if not result.correction_id:
                models.update(segmenter.versions)
                return segmenter(volume, lambda _: None)
            with self._database.read() as session:
                earlier = session.get_one(Correction, result.correction_id)
                corrected = session.get_one(Job, earlier.corrected_id)
            return self._redrawn(labels_of(corrected, volume), earlier, _corrections_in(result))

        def draw(volume: Volume, _progress: object) -> LabelMap:
            labels = labels_of(self.result, volume)
            return self._redrawn(labels, correction, corrections) if correction else labels

        analysis = analyse(self.candidate, draw, allow_children=True, corrections=corrections)
        if isinstance(analysis, PassedOver):
            raise Refusal(f"The outlines can't be measured, so job {self.result.id} keeps its result. {_why(analysis)}")
        notes = [LATER_IMAGES.format(self._later_images)] if self._later_images else []
        return Remeasured(replace(analysis, findings=analysis.findings.with_warnings(notes)), models)

    def _changes(self, correction: Correction) -> list[CorrectedSegment]:
        drawn = self._outlines(correction).checksums(LABEL_OF[name] for name in correction.segments)
        shown, at = self.checksums(self.result), correction.created_at.isoformat(timespec="seconds")
        return [
            CorrectedSegment(name, correction.author, at, correction.reasons.get(name))
            for name in correction.segments
            if drawn.get(name) != shown.get(name) or name in correction.reasons
        ]

    def _redrawn(self, labels: LabelMap, correction: Correction, corrections: Sequence[CorrectedSegment]) -> LabelMap:
        drawn, corrected = self._outlines(correction), corrected_labels(corrections)
        if drawn.shape != labels.shape:
            raise Refusal(f"They have the shape {drawn.shape}, and the series has {labels.shape}.")
        # What was too little to report is absent from the reader's map, and must not count as removed by them.
        stated = [LABEL_OF[name] for name in correction.segments]
        redraw(labels, drawn.labels(), [each for each in stated if each in corrected or drawn.has(each)], corrected)
        return labels

    def _outlines(self, correction: Correction) -> Outlines:
        (stored,) = self._database.column(select(Correction.outlines).filter_by(id=correction.id))
        return Outlines.from_bytes(stored)

    def _file(self, result: Job, name: str) -> Path | None:
        if result.folder:
            with suppress(DamagedResult):
                check_result(path := self._spool.results(self._series.identity, result.folder) / name)
                return path
        return None


def sources_of(candidate: Candidate) -> str:
    """Return the value of `Job.sources` for a result from this candidate."""
    return digest(*sorted(image.sop_instance_uid for image in candidate.images))


def _why(refused: PassedOver) -> str:
    """The series itself has passed the checks before, so here it is the outlines that are on the wrong side."""
    return WRONG_SIDE if refused.reason == SIDES_SWAPPED else refused.reason


def _corrections_in(result: Job) -> tuple[CorrectedSegment, ...]:
    return Findings.from_json(result.result or {}).corrections
