"""What users can ask the node to do, from the command line or over HTTP. Each action enters the audit trail."""

from collections import Counter
from collections.abc import Collection, Iterator
from enum import Enum, auto

from sqlalchemy import func, select, true
from sqlalchemy.orm import Session

from pleura.node.export.csv_rows import as_csv
from pleura.node.jobs.deliveries import retry_unsent, send_to
from pleura.node.jobs.lifecycle import active_destinations, newest_job, next_job, reopen
from pleura.node.printable import one_line
from pleura.node.search.queries import Filters, current_results, matching
from pleura.node.settings.peers import REPORT
from pleura.node.storage.database import Database
from pleura.node.storage.tables import (
    OPEN,
    UNSENT,
    ActiveDestination,
    Correction,
    ErasedJob,
    Event,
    Fetch,
    Instance,
    Job,
    State,
    Study,
    TransferState,
)

IMAGES_DELETED = "The images of this series have been deleted; send it again, or use `pleura jobs submit`."
TO_REMAKE_FILES = "For a new result, send or submit the study again, and then use `pleura jobs retry JOB --again`."


class Declined(Exception):
    """The action can't be done. The text tells the user why, and what to do instead."""


class UnknownJob(Declined):
    """No job has the given number."""


def get_job(session: Session, job_id: int) -> Job:
    if not (job := session.get(Job, job_id)):
        raise UnknownJob(
            f"Job {job_id} was erased." if session.get(ErasedJob, job_id) else f"There is no job {job_id}."
        )
    return job


def checked_reason(reason: str, purpose: str, longest: int) -> str:
    """Return a reason that a user typed as one line of printable text, or raise `Declined`."""
    reason = one_line(reason)
    if not 0 < len(reason) <= longest:
        raise Declined(f"Give the reason for {purpose}, in at most {longest} characters.")
    return reason


def record_listing(session: Session, job_ids: Collection[int], actor: str) -> None:
    if job_ids:
        session.add(Event(kind="listed", detail="jobs " + " ".join(map(str, job_ids)), actor=actor))


def export_csv(database: Database, search: str, filters: Filters, actor: str) -> Iterator[str]:
    """Record the export in the audit trail at once, and return the CSV of the matching jobs as a stream."""
    found = matching(search, filters, is_export=True)
    ids = found.subquery().c.id
    with database.write() as session:
        count, first, last = session.execute(select(func.count(), func.min(ids), func.max(ids))).one()
        if count:
            session.add(Event(kind="exported", detail=f"{count} of the jobs from {first} to {last}", actor=actor))
    return as_csv(database, found)


def why_not_retry(session: Session, job: Job) -> str | None:
    if job.state in OPEN:
        return f"Job {job.id} is still {job.state}."
    if any(delivery.state in UNSENT for delivery in job.deliveries):
        return None
    if job.state in (State.REFUSED, State.FAILED):
        return None if has_images(session, job) else IMAGES_DELETED
    if job.replaced_by_id:
        return _was_replaced(job)
    return f"Job {job.id} is {job.state.replace('_', ' ')}; to get a new result from it, run it again (`--again`)."


def retry(session: Session, job: Job, actor: str) -> None:
    """Deliver what is not delivered, or analyse again what was refused or failed."""
    if objection := why_not_retry(session, job):
        raise Declined(objection)
    job.record("retried", actor=actor)
    if job.state in (State.REFUSED, State.FAILED) and has_images(session, job):
        reopen(job)
    retry_unsent(session, job)


class Sent(Enum):
    """What became of a request to send one result."""

    QUEUED = auto()
    HELD = auto()
    ALREADY_THERE = auto()
    WITHOUT_FILES = auto()
    WITHOUT_OUTLINES = auto()


def send(session: Session, job: Job, names: Collection[str], actor: str, resend: bool = False) -> Sent:
    """Queue the job's result for the named destinations. One that waits for acceptance still does so."""
    destinations = _result_destinations(session, names)
    if not job.published_at:
        raise Declined(f"Job {job.id} has no result: it is {job.state.replace('_', ' ')}.")
    if job.replaced_by_id:
        raise Declined(_was_replaced(job))
    if job.withdrawn_at:
        raise Declined(f"The result of job {job.id} was withdrawn, and is no longer sent.")
    if not job.folder and _need_files(destinations):
        raise Declined(f"The result files of job {job.id} have been deleted. {TO_REMAKE_FILES}")
    job.is_only_a_prior = False
    if not (queued := send_to(session, job, destinations, resend)):
        lacks = "outlines" not in (job.result or {})["objects"] and any(
            "outlines" in each.objects for each in destinations
        )
        return Sent.WITHOUT_OUTLINES if lacks else Sent.ALREADY_THERE
    job.record("queued", f"for {', '.join(each.name for each in destinations)}", actor=actor)
    return Sent.HELD if all(each.state is TransferState.HELD for each in queued) else Sent.QUEUED


def send_matching(
    session: Session, search: str, filters: Filters, names: Collection[str], actor: str, resend: bool = False
) -> Counter[Sent]:
    """Call `send` for each matching job whose result stands, and count the outcomes."""
    is_sendable = Job.folder.is_not(None) if _need_files(_result_destinations(session, names)) else true()
    results = current_results().where(Job.id.in_(matching(search, filters)))
    jobs = session.scalars(results.where(is_sendable).order_by(Job.id)).all()
    counts = Counter(send(session, job, names, actor, resend) for job in jobs)
    counts[Sent.WITHOUT_FILES] = session.scalars(
        results.where(~is_sendable).with_only_columns(func.count(Job.id))
    ).one()
    return counts


def _need_files(destinations: Collection[ActiveDestination]) -> bool:
    return any(REPORT not in each.objects for each in destinations)


def _result_destinations(session: Session, names: Collection[str]) -> list[ActiveDestination]:
    active = {each.name: each for each in active_destinations(session) if each.objects}
    if unknown := [name for name in names if name not in active]:
        raise Declined(
            f"The node sends no results to {unknown[0]!r}; it knows: {', '.join(active) or 'none yet'}. "
            "After adding a destination to the settings, restart `pleura serve`."
        )
    return [active[name] for name in dict.fromkeys(names)]


def _was_replaced(job: Job) -> str:
    return f"The result of job {job.id} was replaced by that of job {job.replaced_by_id}, and is no longer sent."


def why_not_again(session: Session, job: Job) -> str | None:
    if not has_images(session, job):
        return IMAGES_DELETED
    latest = newest_job(session, job.series) or job
    return f"Job {latest.id}, of the same series, is still {latest.state}." if latest.state in OPEN else None


def run_again(session: Session, job: Job, actor: str, *, discard_correction: bool = False) -> Job:
    """Have the series analysed with the current weights, even if the study has a result. Return the job for that.

    If a reader has corrected the result, their outlines are measured again instead, unless `discard_correction` is set.
    """
    if objection := why_not_again(session, job):
        raise Declined(objection)
    latest = newest_job(session, job.series) or job
    # The job of a refused correction must go on saying why, and not come to hold other outlines.
    is_refused_correction = latest.state is State.REFUSED and session.scalar(
        select(Correction.id).filter_by(job_id=latest.id)
    )
    again = next_job(session, latest) if latest.published_at or is_refused_correction else latest
    again.revision, again.requested, again.fetched = latest.revision + 1, True, latest.fetched
    again.restates_id = None
    _settle_correction(session, again, discard_correction, actor)
    reopen(again)
    again.series.study.complete = True
    again.record("run again", actor=actor)
    session.flush()
    return again


def corrected_result(session: Session, job: Job) -> Job | None:
    """Return the study's current result if a reader has corrected it. Of several, that of the job's series is first."""
    corrected = current_results().where(Study.id == job.series.study_id, Job.correction_id.is_not(None))
    return session.scalar(corrected.order_by(Job.series_id != job.series.id, Job.id.desc()).limit(1))


def _settle_correction(session: Session, again: Job, discard: bool, actor: str) -> None:
    standing = corrected_result(session, again)
    if discard:
        again.correction_id = again.accepted_at = again.accepted_by = None
    if standing and discard:
        again.discards_correction_id = standing.correction_id
        again.record("correction discarded", f"of job {standing.id}", actor=actor)
    elif standing and standing.series is again.series:
        again.correction_id = standing.correction_id


def submit(session: Session, archive: str, study_uids: Collection[str], actor: str, for_job: Job | None = None) -> int:
    """Queue the studies for fetching, and return how many of them were not queued already.

    With `for_job`, it is the node that asks, for the prior of that job.
    """
    wanted = dict.fromkeys(study_uids)
    unfinished = set(session.scalars(select(Fetch.study_uid).where(Fetch.finished_at.is_(None))))
    if not for_job:
        for fetch in session.scalars(select(Fetch).where(Fetch.finished_at.is_(None), Fetch.for_job_id.is_not(None))):
            fetch.for_job_id = None if fetch.study_uid in wanted else fetch.for_job_id
    new = [uid for uid in wanted if uid not in unfinished]
    for uid in new:
        session.add(Fetch(archive=archive, study_uid=uid, for_job_id=for_job and for_job.id))
        session.add(Event(kind="submitted", detail=f"study {uid} from {archive}", actor=actor))
    return len(new)


def has_images(session: Session, job: Job) -> bool:
    return not session.scalar(job.series.instances.select().filter_by(digest=None).where(Instance.current()).limit(1))
