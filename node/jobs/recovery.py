"""Brings the tables back in line with the spool and the clock, when something outside the node has changed either."""

import logging
from datetime import datetime
from pathlib import Path

from sqlalchemy import select, update

from pleura.node.intake.checksums import is_intact
from pleura.node.intake.spool import RECOVERED, Arrival, Spool
from pleura.node.jobs.identify import identify
from pleura.node.storage.database import Database
from pleura.node.storage.tables import (
    NODE,
    RECOVERY,
    Delivery,
    ErasedJob,
    Event,
    Fetch,
    Instance,
    Series,
    Study,
    TransferState,
)

log = logging.getLogger(__name__)


def recover_images(database: Database, spool: Spool) -> None:
    """Put the images that the database doesn't know back into the inbox, as after it was deleted or restored.

    Call this with `locked_spool`, once the inbox is indexed.
    """
    unknown, intact = [], []
    erased = database.column(select(ErasedJob.series).where(ErasedJob.due_at.is_not(None)))
    for series in set(spool.series()).difference(erased):
        try:
            unknown += (images := _unknown_images(database, spool, series))
            intact += [image for image in images if is_intact(image)]
        except OSError as error:  # One folder must not stop the node.
            log.error("The spool's series %s can't be checked: %s", series, error.strerror)
    if len(intact) < len(unknown):
        log.error("%d images in the spool have no job, and are damaged or unreadable", len(unknown) - len(intact))
    if intact:
        spool.return_to_inbox(intact)
        series_count = len({image.parent for image in intact})
        report(
            database,
            f"The database did not know {len(intact)} images of {series_count} series in the spool, "
            "so they were given jobs again.",
        )


def report(database: Database, sentence: str) -> None:
    """Tell of a loss or its repair in the log, in the audit trail and on the Health page."""
    log.warning("%s", sentence)
    with database.write() as session:
        session.add(Event(kind=RECOVERY, detail=sentence, actor=NODE))


def _unknown_images(database: Database, spool: Spool, series: str) -> list[Path]:
    """Return the files that no row names, except old copies of known images, which must not displace newer ones.

    An old copy lacks a row only if release 0.1.0, which stored no `number`, received it, or if it is being deleted.
    """
    with database.read() as session:
        known = select(Instance.identity, Instance.digest, Instance.number).join(Series)
        rows = session.execute(known.where(Series.identity == series)).all()
    named = {row.digest for row in rows}
    with_old_copies = {row.identity for row in rows if row.number is None or row.digest is None}
    return [
        image
        for image in spool.images(series)
        if image.stem not in named
        and not (with_old_copies and identify(Arrival(image, RECOVERED)).instance["identity"] in with_old_copies)
    ]


def clamp_future_times(database: Database, moment: datetime) -> None:
    """After the clock is set back, the times that work is waiting for lie in the future. Move them to `moment`."""
    with database.write() as session:
        for column in (Study.received_at, Study.course_changed_at, Study.prior_search_at):
            session.execute(update(Study).where(column > moment).values({column: moment}))
        for table in (Delivery, Fetch):
            waiting = update(table).where(table.state == TransferState.PENDING, table.due_at > moment)
            session.execute(waiting.values(due_at=moment))
        session.execute(update(ErasedJob).where(ErasedJob.due_at > moment).values(due_at=moment))
