"""Decides what a SEG that was sent to the node means, and stores it as a correction if it is one.

The SEG's own job only says what became of it. The new result comes from the job that the correction opens.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select

from pleura.nets.labels import Label
from pleura.node.findings.correction import LABEL_OF
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.outlines import Outlines
from pleura.node.intake.checksums import is_intact
from pleura.node.jobs import review
from pleura.node.jobs.actions import Declined
from pleura.node.jobs.waiting_segs import AWAITS_RESULT, BEING_FETCHED, NEEDS_IMAGES, is_busy_with, is_fetching
from pleura.node.masks.drawn_seg import DrawnSeg
from pleura.node.refusal import Refusal
from pleura.node.search.queries import current_results
from pleura.node.series.identity import normalise_name
from pleura.node.storage.tables import Correction, Instance, Job, Series, State, Study
from pleura.node.worker.lease import OpenJob, Outcome, StudyLease
from pleura.node.worker.measuring_again import DAMAGED, DamagedImages, MeasuredSeries

NOT_KNOWN = "The SEG changes nothing: it has no segment of a lung, a pleural effusion or a pneumothorax."
NOT_DRAWN = "The SEG changes nothing: another algorithm made its segments, so it is no reader's correction."
NO_RESULT = "The SEG corrects nothing: the node has no result for this study of this patient."
"""The job waits as long as one that lacks slices, since a PACS may send the SEG ahead of the images."""
WORST_FIRST = (State.FAILED, State.REFUSED, State.PASSED_OVER)


class _MustWait(Exception):
    """The text is one of the reasons in `waiting_segs`."""


def take_segs(lease: StudyLease, job: OpenJob) -> Outcome:
    """Take the new files of a series of SEGs in the order of their arrival. A viewer may save several into one."""
    if job.row.key == job.key and job.row.next_state is State.PASSED_OVER and job.row.reason:
        return Outcome(State.PASSED_OVER, job.row.reason)
    with lease.database.read() as session:
        study = session.get_one(Study, job.series.study_id)
        files = select(Instance).filter_by(series_id=job.series.id).where(Instance.current()).order_by(Instance.id)
        stored = session.scalars(files).all()
    new = [each for each in stored if each.id > (job.row.last_instance_id or 0)]
    due = new or [each for each in stored if each.digest] or stored  # With nothing new, a refusal is being tried again.
    try:
        outcomes = [_ReceivedSeg(lease, study, job.series).outcome(each.digest) for each in due]
    except _MustWait as reason:
        return Outcome(None, str(reason))
    worst = min(outcomes, key=lambda each: WORST_FIRST.index(each.next_state))
    return replace(worst, reason=" ".join(dict.fromkeys(each.reason for each in outcomes)))


class _ReceivedSeg:
    def __init__(self, lease: StudyLease, study: Study, series: Series) -> None:
        self._lease, self._database, self._study, self._series = lease, lease.database, study, series

    def outcome(self, file_digest: str | None) -> Outcome:
        if not file_digest:
            return Outcome(State.REFUSED, "The SEG was deleted after spool.keep_images_hours; send it again.")
        path = self._lease.spool.image(self._series.identity, file_digest)
        if not is_intact(path):
            return Outcome(State.FAILED, DAMAGED.format(1, 1))
        try:
            return Outcome(State.PASSED_OVER, self._take(path))
        except (Refusal, Declined) as refusal:
            return Outcome(State.REFUSED, str(refusal), awaits_more=str(refusal) == NO_RESULT)
        except DamagedImages as damage:
            return Outcome(State.FAILED, f"The SEG's series can't be read. {damage}")

    def _take(self, path: Path) -> str:
        """Store the SEG's correction, if it has one, and say what became of it."""
        seg = DrawnSeg(path)
        if not seg.drawn:
            return NOT_DRAWN if seg.known else NOT_KNOWN
        of_study = select(Correction).join(Job, Job.id == Correction.job_id).join(Series).join(Study)
        for earlier in self._database.column(
            of_study.where(Study.uid == self._study.uid, Correction.seg_digest == path.stem)
        ):
            return _taken(earlier.corrected_id, earlier.job_id)
        measured = self._measured_series(seg)
        result, candidate = measured.result, measured.candidate
        if seg.frame_of_reference_uid != candidate.slices[0].image.frame_of_reference_uid:
            raise Refusal(f"The SEG has another Frame of Reference than the series of job {result.id}; draw on that.")
        labels, stated = measured.labels_in(seg)
        drawn, shown = Outlines.of(labels).checksums(stated), measured.checksums(result)
        differing = {each for each in stated if drawn.get(SEGMENTS[each].name) != shown.get(SEGMENTS[each].name)}
        outdated = differing & self._outlines_replaced_since(measured, drawn)
        kept = _kept(lacking={LABEL_OF[name] for name in shown} - stated, outdated=outdated)
        if differing == outdated:
            return f"The SEG changes nothing in the result of job {result.id}.{kept}"
        try:
            with self._database.write() as session:
                new = review.correct(
                    session,
                    session.get_one(Job, result.id),
                    labels,
                    seg.creator or self._series.sender,
                    self._series.sender,
                    segments=sorted(stated - outdated),
                    seg_digest=path.stem,
                )
        except review.Outdated:
            raise _MustWait(AWAITS_RESULT) from None
        return _taken(result.id, new.id) + kept

    def _measured_series(self, seg: DrawnSeg) -> MeasuredSeries:
        """Find the current result of the series that the SEG was drawn on, once nothing is about to replace it."""
        uid = self._study.uid
        with self._database.read() as session:
            is_busy, is_being_fetched = session.execute(select(is_busy_with(uid), is_fetching(uid))).one()
            if is_busy:
                raise _MustWait(AWAITS_RESULT)
            patient_id = normalise_name(self._study.patient_id)
            results = session.scalars(current_results().where(Study.uid == uid).order_by(Job.id.desc())).all()
            # Badly anonymised studies share UIDs, so the study of the very same patient is preferred.
            own = [each for each in results if each.series.study_id == self._study.id] or [
                each for each in results if normalise_name(each.series.study.patient_id) == patient_id
            ]
            fitting = [each for each in own if not seg.series_uids or each.series.uid in seg.series_uids]
        if len(fitting) != 1 and is_being_fetched:
            raise _MustWait(BEING_FETCHED)
        if not own:
            raise Refusal(NO_RESULT)
        if not fitting:
            raise Refusal(f"The SEG was drawn on another series than that of the result, in job {own[0].id}.")
        if len(fitting) > 1:
            raise Refusal("The SEG fits several of the node's results; it must refer to one series of one patient.")
        measured = MeasuredSeries(self._lease.database, self._lease.spool, fitting[0])
        if not measured.has_images:
            raise _MustWait(BEING_FETCHED if is_being_fetched else NEEDS_IMAGES)
        return measured

    def _outlines_replaced_since(self, measured: MeasuredSeries, drawn: dict[str, int]) -> set[Label]:
        """Return the segments that are exactly as in an earlier result, which this reader opened and left alone.

        Taking them would undo what another reader has done meanwhile. A discarded correction is not among them.
        """
        result = measured.result
        with self._database.read() as session:
            since = session.get_one(Correction, result.correction_id).original_id if result.correction_id else result.id
            earlier = select(Job).filter_by(series_id=result.series_id, sources=result.sources)
            earlier = earlier.where(Job.replaced_by_id.is_not(None), Job.correction_id.is_(None) | (Job.id > since))
            jobs = session.scalars(earlier).all()
        return {LABEL_OF[name] for job in jobs for name, _ in measured.checksums(job).items() & drawn.items()}


def _taken(corrected_id: int, new_id: int) -> str:
    return f"The SEG was taken as a correction of job {corrected_id}; see job {new_id} for the new result."


def _kept(lacking: Iterable[Label], outdated: Iterable[Label]) -> str:
    sentences = {
        " It lacks these segments, which stay as they were (to remove one, save it empty): {}.": lacking,
        " It has these as they were before a later result, whose outlines stay: {}.": outdated,
    }
    names = {text: ", ".join(SEGMENTS[each].name.lower() for each in sorted(own)) for text, own in sentences.items()}
    return "".join(text.format(listed) for text, listed in names.items() if listed)
