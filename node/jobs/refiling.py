"""Notices that a series has come again under another patient ID or name, and withdraws what it gave under the first.

UIDs alone prove nothing, since badly anonymised studies of different patients share them. Two series are the same only
if their images also have the same pixels and geometry. The identity that came later is taken to be the correction.
"""

from collections.abc import Mapping
from functools import partial

from sqlalchemy import select
from sqlalchemy.orm import Session, contains_eager

from pleura.node.intake.checksums import is_intact
from pleura.node.intake.spool import Spool
from pleura.node.jobs.lifecycle import newest_job
from pleura.node.jobs.withdrawal import withdraw
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results
from pleura.node.series.fingerprint import UNUSABLE, fingerprint_file
from pleura.node.storage.database import Database
from pleura.node.storage.tables import NODE, Instance, Job, Series, Study

MOST_COMPARED = 20
"""A series is compared with only the latest of those that share its UIDs, which may be a whole anonymised archive."""
SAMPLE = 16
"""The most images of a series that are decoded for one comparison."""

Comparisons = Mapping[tuple[int, int], bool]
"""Whether two series hold the same images, by the numbers of the earlier and the later one."""


def find_copies(database: Database, spool: Spool, series: Series) -> Comparisons:
    """Compare a series with those that have its UIDs under another identity. Leave out what can't be decided.

    This may decode pixels, so it must not be called while the database is locked.
    """
    with database.read() as session:
        own = session.get_one(Series, series.id)
        same_uids = select(Series).join(Study).options(contains_eager(Series.study)).order_by(Series.id.desc())
        same_uids = same_uids.where(Series.uid == own.uid, Study.uid == own.study.uid, Study.id != own.study_id)
        comparisons = {}
        for other in session.scalars(same_uids.limit(MOST_COMPARED)).all():
            earlier, later = sorted((own, other), key=lambda each: each.id)
            if not _is_anonymised_copy(earlier.study, later.study):
                comparisons[earlier.id, later.id] = _has_same_images(session, spool, earlier, later)
    return {pair: is_same for pair, is_same in comparisons.items() if is_same is not None}


def record_copies(session: Session, comparisons: Comparisons) -> None:
    """Mark each earlier series that has come again, and withdraw its result. Unmark one that turned out to differ."""
    for (earlier_id, later_id), is_same in comparisons.items():
        earlier, later = session.get(Series, earlier_id), session.get(Series, later_id)
        if earlier is None or later is None:  # It was erased after the comparison.
            continue
        if is_same and earlier.refiled_as_id is None:
            earlier.refiled_as_id = later.id
            for job in session.scalars(current_results().where(Job.series_id == earlier.id)).all():
                withdraw(session, job, explain(session, earlier), NODE)
        elif not is_same and earlier.refiled_as_id == later.id:
            earlier.refiled_as_id = None


def explain(session: Session, series: Series) -> str:
    """Say why a refiled series has no result. Its former patient's records get this text, so it names nobody."""
    job = newest_job(session, session.get_one(Series, series.refiled_as_id))
    return f"The same images came again under another patient ID or name, as job {job and job.id}."


def _is_anonymised_copy(earlier: Study, later: Study) -> bool:
    """Some anonymisers keep the UIDs, and a copy for research says nothing against the original's identity."""
    lost_its_name = Patient.of(earlier).is_identified and not Patient.of(later).is_identified
    return lost_its_name or (bool(later.is_deidentified) and earlier.is_deidentified is False)


def _has_same_images(session: Session, spool: Spool, earlier: Series, later: Series) -> bool | None:
    """Return True if most of the earlier images have come again and none differs, and None if that can't be told."""
    first, second = (
        {image.identity: image for image in session.scalars(each.instances.select().where(Instance.current()))}
        for each in (earlier, later)
    )
    pairs = [(first[identity], second[identity]) for identity in sorted(first.keys() & second.keys())]
    if 2 * len(pairs) <= len(first):
        return False
    if any(old.fingerprint and new.fingerprint and old.fingerprint != new.fingerprint for old, new in pairs):
        return False
    of_earlier, of_later = (partial(_fingerprint, spool, each) for each in (earlier, later))
    sample, matches = pairs[:SAMPLE], 0  # They are in the order of a digest, and so spread over the series.
    for old, new in sample:
        if (one := of_earlier(old)) and (other := of_later(new)):
            if one != other:
                return False
            matches += 1
    return True if 2 * matches > len(sample) else None


def _fingerprint(spool: Spool, series: Series, image: Instance) -> str:
    if image.fingerprint or not image.digest:
        return image.fingerprint or UNUSABLE
    path = spool.image(series.identity, image.digest)
    return fingerprint_file(path) if is_intact(path) else UNUSABLE
