"""Adds received images to their series' instances, and tells new images, repeats and corrections apart.

Once a series has a result, a file with other bytes under a known UID is compared with the earlier one by fingerprint.
If its pixels or geometry differ, it is a correction. Before that, the later file simply takes the earlier one's place.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from sqlalchemy import exists, func, or_, select
from sqlalchemy.orm import Session

from pleura.node.grouping import grouped
from pleura.node.intake.checksums import is_intact
from pleura.node.intake.spool import Spool
from pleura.node.jobs.identify import ReceivedImage
from pleura.node.series.fingerprint import UNUSABLE, fingerprint_file
from pleura.node.series.identity import is_uid
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Instance, Job, Series, now


class Change(Enum):
    """What one received image means for its series."""

    ADDED = auto()
    REPEATED = auto()
    """The node has this very file."""
    REWRITTEN = auto()
    """The file has other bytes, and no result is known to be outdated by it."""
    CORRECTED = auto()
    UNUSABLE = auto()
    """The file is a damaged copy of an intact image, and is ignored."""


def fingerprint_repeats(database: Database, spool: Spool, images: Sequence[ReceivedImage]) -> dict[str, str]:
    """Return the fingerprints that `add_instances` needs for these images of one series, by each file's SHA-256.

    This decodes pixels, so it must not be called while the database is locked.
    """
    series = images[0].series["identity"]
    received = grouped((image.instance for image in images), lambda instance: instance["uid"])
    has_result = exists().where(Job.series_id == Series.id, Job.published_at.is_not(None))
    known = select(Instance).join(Series).where(Series.identity == series, has_result, Instance.current())
    stored: dict[str, str] = {}
    wanted: set[str] = set()
    for earlier in database.column(known.where(Instance.uid.in_(received))):
        others = {instance["digest"] for instance in received[earlier.uid]} - {earlier.digest}
        wanted |= others
        if others and earlier.digest:
            if earlier.fingerprint:
                stored[earlier.digest] = earlier.fingerprint
            elif is_intact(spool.image(series, earlier.digest)):
                wanted.add(earlier.digest)
    return stored | {digest: fingerprint_file(spool.image(series, digest)) for digest in wanted}


def add_instances(
    session: Session, series: Series, images: Sequence[ReceivedImage], fingerprints: Mapping[str, str]
) -> Counter[Change]:
    identities, uids = ({image.instance[column] for image in images} for column in ("identity", "uid"))
    related = or_(Instance.identity.in_(identities), Instance.uid.in_(uids))
    by_uid = grouped(session.scalars(series.instances.select().where(Instance.current(), related)), lambda e: e.uid)
    changes = Counter[Change]()
    for image in images:
        new = Instance(**image.instance, fingerprint=fingerprints.get(image.instance["digest"]), received_at=now())
        earlier = _earlier_copy(session, series, image, by_uid[new.uid])
        if earlier and earlier.digest and earlier.digest in fingerprints:
            earlier.fingerprint = fingerprints[earlier.digest]
        change = _compare(earlier, new) if earlier else Change.ADDED
        changes[change] += 1
        if earlier and change is Change.REPEATED:
            earlier.received_at = new.received_at
        elif earlier and change is Change.UNUSABLE:
            new.replaced_by_id = earlier.id
            series.instances.add(new)
        else:
            series.instances.add(new)
            by_uid[new.uid].append(new)
            if earlier:
                session.flush()
                earlier.replaced_by_id = new.id
                by_uid[new.uid].remove(earlier)
                if change is Change.REWRITTEN:
                    earlier.fingerprint = earlier.fingerprint or new.fingerprint
    return changes


def is_partly_resent(session: Session, series: Series) -> bool:
    """Whether some of the series' images have not been received again since its latest result was published."""
    published_at = select(func.max(Job.published_at)).filter_by(series_id=series.id).scalar_subquery()
    is_older = or_(Instance.received_at.is_(None), Instance.received_at < published_at)
    return bool(session.scalar(series.instances.select().where(Instance.current(), is_older).limit(1)))


def _earlier_copy(
    session: Session, series: Series, image: ReceivedImage, same_uid: Sequence[Instance]
) -> Instance | None:
    """Find the instance of which `image` is another copy, among those with its UID.

    At another position it may instead be another slice, since some anonymisers give several slices one UID. It counts
    as a copy if the series has other UIDs too, and if it has the same number or a worker has read the series since.
    """
    if in_place := [each for each in same_uid if each.identity == image.instance["identity"]]:
        return in_place[0]
    if len(same_uid) != 1 or not is_uid(image.instance["uid"]):
        return None
    (earlier,) = same_uid
    has_other_uids = session.scalar(series.instances.select().where(Instance.uid != earlier.uid).limit(1))
    readers = select(Job.id).join(Instance, Instance.series_id == Job.series_id).where(Job.series_id == series.id)
    was_read = session.scalar(readers.where(Instance.uid == earlier.uid, Instance.id <= Job.last_instance_id))
    is_copy = (has_other_uids or image.is_multi_frame) and (was_read or earlier.number == image.instance["number"])
    return earlier if is_copy else None


def _compare(earlier: Instance, new: Instance) -> Change:
    if new.digest == earlier.digest:
        return Change.REPEATED
    if new.fingerprint in (None, earlier.fingerprint):
        return Change.REWRITTEN
    if new.fingerprint == UNUSABLE:
        return Change.UNUSABLE if earlier.fingerprint else Change.REWRITTEN
    # A file that was deleted or lost without a fingerprint leaves only its position to compare.
    return Change.REWRITTEN if earlier.fingerprint is None and new.identity == earlier.identity else Change.CORRECTED


def corrected_since(database: Database, published: Job) -> set[str]:
    """Return the UIDs of the images whose pixels or geometry now differ from those that the job read."""
    images = select(Instance.uid, Instance.fingerprint)
    with database.read() as session:
        replaced = session.execute(images.where(Instance.read_by(published), ~Instance.current())).all()
        current = session.execute(images.where(Instance.series_id == published.series_id, Instance.current())).all()
    return {uid for uid, _ in set(replaced) - set(current)}
