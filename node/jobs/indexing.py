"""Records the files in the spool's inbox in the database, and opens a job for each series that changed."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.health.senders import record_heard
from pleura.node.intake.spool import RECOVERED, Spool
from pleura.node.jobs.deliveries import update_deliveries
from pleura.node.jobs.identify import ReceivedImage, identify
from pleura.node.jobs.instances import Change, add_instances, fingerprint_repeats, is_partly_resent
from pleura.node.jobs.lifecycle import newest_job, next_job, reopen
from pleura.node.search.queries import add_search_words
from pleura.node.storage.database import Database
from pleura.node.storage.tables import OPEN, Event, Fetch, Job, Series, State, Study, now

log = logging.getLogger(__name__)

BATCH = 256
AUDIT_GAP = timedelta(seconds=10)
"""Images from one sender share an entry in the audit trail until there is a longer pause than this."""


def index_arrivals(spool: Spool, database: Database) -> None:
    """Index the inbox. A file is removed from it last, so after a crash it is indexed again, which is harmless."""
    arrivals = spool.arrivals()
    for start in range(0, len(arrivals), BATCH):
        batch = arrivals[start : start + BATCH]
        by_series_and_sender: dict[tuple[str, str], list[ReceivedImage]] = defaultdict(list)
        own_results: list[ReceivedImage] = []
        for image in map(identify, batch):
            (
                own_results
                if image.own_result
                else by_series_and_sender[image.series["identity"], image.arrival.sender]
            ).append(image)
        fingerprints: dict[str, str] = {}
        for (series, _), images in by_series_and_sender.items():
            spool.link_into_series(series, [(image.arrival, image.instance["digest"]) for image in images])
            fingerprints |= fingerprint_repeats(database, spool, images)
        with database.write() as session:
            for images in by_series_and_sender.values():
                _record(session, spool, images, fingerprints)
            for image in own_results:
                detail = f"{image.instance['uid']} is a result of pleura's own, and was dropped"
                session.add(Event(kind="sent", detail=detail, actor=image.arrival.sender))
        for arrival in batch:
            arrival.path.unlink()


def _record(session: Session, spool: Spool, images: Sequence[ReceivedImage], fingerprints: Mapping[str, str]) -> None:
    """Add images of one series from one sender, and open or reopen the series' job if they change it."""
    sender = images[0].arrival.sender
    series = _series(session, images[0])
    changes = add_instances(session, series, images, fingerprints)
    added, corrected = changes[Change.ADDED], changes[Change.CORRECTED]
    rewritten = changes[Change.REWRITTEN] or any(
        spool.was_needed(series.identity, each.arrival, each.instance["digest"]) for each in images
    )
    fetch = _fetch_under_way(session, series.study)
    job = before = newest_job(session, series)
    is_idle = before is None or before.state not in OPEN
    if job is None:
        job = Job(series=series, instance_count=0, is_only_a_prior=False)
        session.add(job)
    elif job.published_at and (added or corrected):
        job = next_job(session, job)

    if job is not before or sender != series.sender or now() - series.received_at > AUDIT_GAP:
        what = "corrected images" if corrected else "images" if added else "images that the node has had before"
        job.record("sent", what, actor=sender)
    if count := changes[Change.UNUSABLE]:
        job.record("sent", f"unusable copies of {count} of its images, which were ignored", actor=sender)
    if corrected or job.awaits_corrections:
        job.awaits_corrections = not job.published_at and is_partly_resent(session, series)
    has_work = not job.published_at and bool(added or corrected or rewritten or job.state is State.FAILED)
    _record_upload(series, images, has_work)
    if has_work:
        job.instance_count += added
        job.restates_id = None if added or corrected else job.restates_id
        job.fetched = fetch is not None
        series.study.complete = False
        reopen(job, State.RECEIVING)
    if fetch and fetch.for_job_id:
        job.is_only_a_prior |= is_idle and not job.published_at
    elif job.is_only_a_prior and sender != RECOVERED:
        _send_after_all(session, job)
    if sender != RECOVERED and not fetch:
        record_heard(session, sender, min(images[-1].arrival.at, now()))
    series.sender = sender
    series.uploaded &= all(each.arrival.is_upload for each in images)
    series.received_at = series.idle_since = now()
    # Cap it at now: after the clock is set back, older times lie in the future, and the study would wait for them.
    series.study.received_at = min(max(series.study.received_at, images[-1].arrival.at), now())
    if job is not before:
        session.flush()
        log.info("Job %d: receiving from %s", job.id, sender)
    # A PACS may give a study its accession number afterwards, or one for each order.
    if (accession := images[-1].study["accession"]) != series.study.accession:
        add_search_words(session, job, accession)


def _record_upload(series: Series, images: Sequence[ReceivedImage], has_work: bool) -> None:
    """An upload is indexed in many steps, and is a duplicate if none of them gave the series' job work."""
    for upload_id in filter(None, (each.arrival.upload_id for each in images)):
        if upload_id != series.upload_id:
            series.upload_id, series.upload_was_duplicate = upload_id, True
        series.upload_was_duplicate &= not has_work


def _series(session: Session, image: ReceivedImage) -> Series:
    series = session.scalar(select(Series).filter_by(identity=image.series["identity"]))
    if series is None:
        study = session.scalar(select(Study).filter_by(identity=image.study["identity"]))
        study = study or Study(**image.study, is_deidentified=image.is_deidentified, received_at=image.arrival.at)
        series = Series(study=study, sender=image.arrival.sender, uploaded=image.arrival.is_upload, **image.series)
        session.add(series)
        session.flush()
    return series


def _fetch_under_way(session: Session, study: Study) -> Fetch | None:
    begun = select(Fetch).where(Fetch.study_uid == study.uid, Fetch.attempts > 0, Fetch.finished_at.is_(None))
    return session.scalar(begun.limit(1))


def _send_after_all(session: Session, job: Job) -> None:
    """Somebody has sent or submitted a study that the node had fetched as a prior, and expects its result."""
    job.is_only_a_prior = False
    if job.published_at and not job.replaced_by_id and not job.withdrawn_at:
        job.state, job.finished_at = State.DELIVERING, None
        update_deliveries(session, job)
