"""The worker's part in a comparison: it measures a prior with newer weights, and says why a report is restated."""

from collections.abc import Mapping

from pleura.node.analysis import Progress, analyse
from pleura.node.findings import Findings, StudyTime, with_change
from pleura.node.refusal import Refusal
from pleura.node.search import course
from pleura.node.series import PassedOver
from pleura.node.storage.tables import Job
from pleura.node.worker.inference import CheckedSegmenter
from pleura.node.worker.lease import OpenJob, StudyLease
from pleura.node.worker.measuring_again import DamagedImages, MeasuredSeries


def measure_prior_again(
    lease: StudyLease,
    segmenter: CheckedSegmenter,
    job: OpenJob,
    findings: Findings,
    when: StudyTime | None,
    models: Mapping[str, str],
) -> None:
    """Run the weights that gave `findings` on the study's prior, if other weights measured it and its images are here.

    The volumes are stored beside the prior's result, which does not change. Nothing is sent for them.
    """
    if job.row.crashes or models != segmenter.versions:  # A prior that crashes the worker must not cost a new result.
        return
    compared = with_change(findings, lease.priors(models), when=when, models=models)
    with lease.database.read() as session:
        prior = course.prior_to_measure_again(session, compared, models)
    if not prior or not (series := MeasuredSeries(lease.database, lease.spool, prior)).has_images:
        return
    try:
        again = _findings_of(series, segmenter, lambda _: lease.check_no_new_images(job))
    except (DamagedImages, OSError):  # The images may have expired in the meantime.
        return
    with lease.database.write() as session:
        if stored := session.get(Job, prior.id):
            tried = {course.models_key(models): again and again.as_json()}
            stored.measured_again = (stored.measured_again or {}) | tried
            stored.record("measured again", f"with {', '.join(models.values())}, to compare it with job {job.row.id}")


def _findings_of(series: MeasuredSeries, segmenter: CheckedSegmenter, progress: Progress) -> Findings | None:
    try:
        analysis = analyse(series.candidate, segmenter, progress, allow_children=True)
    except Refusal:
        return None
    return None if isinstance(analysis, PassedOver) else analysis.findings


def restatement_notes(lease: StudyLease, job: OpenJob, result: Job) -> list[str]:
    """Return the warnings for a report that restates `result`. There are none if its comparison still holds."""
    with lease.database.read() as session:
        result, original = session.get_one(Job, result.id), session.get_one(Job, job.row.restates_id)
        courses = course.Courses.of(session, result.series.study)
        if not courses.is_outdated(result):
            return []
        notes = [f"Only the comparison is new: the earlier report {course.what_changed(session, result, courses)}."]
    if original.accepted_at:
        reader, day = original.accepted_by or "a reader", f"{original.accepted_at.astimezone():%Y-%m-%d}"
        notes.append(f"On {day} {reader} accepted these outlines, but not this comparison.")
    return notes
