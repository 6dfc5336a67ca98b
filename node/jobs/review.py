"""What a reader can do with a published result: accept it, or correct its outlines.

A correction is a row of its own, and opens a job on the same series. `node.worker` measures it like any label map,
and its result replaces the one that was corrected.
"""

from collections.abc import Collection, Mapping

from sqlalchemy.orm import Session

from pleura.nets.labels import Label, LabelMap
from pleura.node.findings.descriptions import SEGMENTS
from pleura.node.findings.outlines import Outlines
from pleura.node.jobs.actions import IMAGES_DELETED, Declined, checked_reason, has_images
from pleura.node.jobs.comparisons import note_course_changed
from pleura.node.jobs.deliveries import update_deliveries
from pleura.node.jobs.lifecycle import newest_job, open_replacement
from pleura.node.storage.quality import update_quality
from pleura.node.storage.tables import OPEN, Correction, Job, State, now

LONGEST_REASON = 200


class Outdated(Declined):
    """The result that the reader saw is no longer the current one, or is about to be replaced."""

    def __init__(self, message: str, newer_job_id: int) -> None:
        super().__init__(message)
        self.newer_job_id = newer_job_id


def objection_to_review(session: Session, job: Job) -> Declined | None:
    """Return why the job's result can be neither accepted nor corrected now, or None if it can."""
    if not job.published_at:
        return Declined(f"Job {job.id} has no result: it is {job.state.replace('_', ' ')}.")
    if job.withdrawn_at:
        return Declined(f"The result of job {job.id} was withdrawn.")
    if newer := job.replaced_by_id:
        return Outdated(f"The result of job {job.id} was replaced by that of job {newer}; review that one.", newer)
    latest = newest_job(session, job.series) or job
    if latest.state in OPEN:
        work = "a correction of it" if latest.correction_id else "its series again"
        return Outdated(f"Job {latest.id} is measuring {work}; review the result once that has finished.", latest.id)
    return None


def accept(session: Session, job: Job, reader: str | None, actor: str) -> None:
    """Record that a reader agrees with the job's result, or raise `Declined`. The first acceptance is the one kept.

    `reader` is the name of whoever signed in, or None if the node has no users.
    """
    if objection := objection_to_review(session, job):
        raise objection
    _record_acceptance(job, reader, actor)
    update_deliveries(session, job)
    update_quality(session, [job.series.study_id])
    note_course_changed(session, job.series.study)  # An accepted prior counts as it is, whatever its weights.


def accept_and_verify(session: Session, job: Job, reader: str | None, actor: str) -> Job:
    """Accept the result as `accept` does, and return the job that holds the accepted result.

    A correction that a signed-in reader accepts gets a verified report. A published object never changes, so that takes
    a new job, just as if the reader had accepted the correction when they saved it.
    """
    if not reader or objection_to_review(session, job) or not _can_be_verified(session, job):
        accept(session, job, reader, actor)
        return job
    new = open_replacement(session, job)
    new.correction_id = job.correction_id
    new.record("verifying", f"the result of job {job.id}", actor=actor)
    _record_acceptance(new, reader, actor)
    return new


def _can_be_verified(session: Session, job: Job) -> bool:
    """If the last attempt came to nothing, the reader must still be able to accept the result as it is."""
    latest = newest_job(session, job.series) or job
    has_failed = latest.state in (State.FAILED, State.REFUSED) and session.scalar(
        latest.events.select().filter_by(kind="verifying").limit(1)
    )
    is_due = job.correction_id and not job.accepted_at and not (job.result or {})["partial"]
    return bool(is_due and job.folder and not has_failed and has_images(session, job))


def correct(
    session: Session,
    job: Job,
    labels: LabelMap,
    author: str | None,
    actor: str,
    *,
    accepted: bool = False,
    reasons: Mapping[Label, str] | None = None,
    segments: Collection[Label] = tuple(SEGMENTS),
    seg_digest: str | None = None,
) -> Job:
    """Store a correction of the job's result, and return the new job that will replace it. Or raise `Declined`.

    `labels` holds the outlines that the reader wants, on the grid of the `Candidate` that was measured, and only those
    of `segments` count. Each of these that differs from the result's becomes the reader's. So does each that has an
    entry in `reasons`: a finding is rejected by leaving it out of `labels` and giving the reason, and so is a doubt.

    `author` is as `reader` in `accept`. With `accepted`, the author also accepts the new result.
    """
    if objection := objection_to_review(session, job):
        raise objection
    if not has_images(session, job):
        raise Declined(IMAGES_DELETED)
    stated = {
        SEGMENTS[label].name: checked_reason(reason, "rejecting a finding", LONGEST_REASON)
        for label, reason in (reasons or {}).items()
    }
    outlines, names = Outlines.of(labels), [SEGMENTS[label].name for label in segments]
    drawn, shown = outlines.checksums(segments), job.outline_checksums
    if shown and not stated and all(drawn.get(name) == shown.get(name) for name in names):
        raise Declined(f"These outlines are those of job {job.id}; accept its result instead.")
    earlier = session.get(Correction, job.correction_id) if job.correction_id else None
    new = open_replacement(session, job)
    correction = Correction(
        job_id=new.id,
        corrected_id=job.id,
        original_id=earlier.original_id if earlier else job.id,
        author=author,
        segments=names,
        reasons=stated,
        seg_digest=seg_digest,
        outlines=outlines.to_bytes(),
    )
    session.add(correction)
    session.flush()
    new.correction_id = correction.id
    job.record("corrected", f"in job {new.id}", actor=actor)
    new.record("correction", f"of job {job.id}", actor=actor)
    if accepted:
        _record_acceptance(new, author, actor)
    return new


def _record_acceptance(job: Job, reader: str | None, actor: str) -> None:
    if not job.accepted_at:
        job.accepted_at, job.accepted_by = now(), reader
    job.record("accepted", actor=actor)
