"""Retrieves priors, and the old studies that `pleura jobs submit` asked for, no faster than they are analysed."""

import logging
from collections.abc import Sequence

from sqlalchemy import func, select, update
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from pleura.node.connections import Rejected, Unavailable
from pleura.node.intake.archives import IncompleteRetrieval, archive_for
from pleura.node.intake.retrieval import retrieve_study
from pleura.node.intake.spool import Spool
from pleura.node.jobs.comparisons import note_course_changed
from pleura.node.jobs.lifecycle import back_off
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import OPEN, Fetch, Job, Series, Study, TransferState, now

log = logging.getLogger(__name__)

MAX_STUDIES_AHEAD = 8
MAX_FAILURES = 3
ROOM_FOR_LIVE_WORK_BYTES = 5 * 2**30
PAUSE_S = 1


class Fetcher:
    def __init__(self, settings: Settings, database: Database, spool: Spool) -> None:
        self._settings, self._database, self._spool = settings, database, spool
        with database.write() as session:
            session.execute(update(Fetch).filter_by(state=TransferState.RUNNING).values(state=TransferState.PENDING))

    def step(self) -> float:
        due = select(Fetch.id).where(
            Fetch.state.in_([TransferState.PENDING, TransferState.RUNNING]), Fetch.due_at <= now()
        )
        fetch_ids = self._database.column(due.order_by(Fetch.is_prior.desc(), Fetch.due_at, Fetch.id).limit(1))
        ahead = select(func.count(Series.study_id.distinct())).join(Job).where(Job.state.in_(OPEN), Job.fetched)
        if not fetch_ids or self._database.column(ahead)[0] >= MAX_STUDIES_AHEAD:
            return PAUSE_S
        with self._database.write() as session:
            fetch = session.get_one(Fetch, fetch_ids[0])
            fetch.state, fetch.error = TransferState.RUNNING, ""
            fetch.attempts += 1
        self._retrieve(fetch)
        with self._database.write() as session:
            session.merge(fetch)
        self._spool.arrived.set()
        return PAUSE_S / 10 if fetch.state is TransferState.DONE else PAUSE_S

    def _retrieve(self, fetch: Fetch) -> None:
        try:
            if fetch.archive not in self._settings.archives:
                raise Rejected("this archive is not in the settings of `pleura serve`")
            if not self._spool.has_room(ROOM_FOR_LIVE_WORK_BYTES):
                raise Unavailable("the remaining disk space is reserved for live studies")
            archive = archive_for(self._settings.archives[fetch.archive], self._settings.dicom.ae_title)
            latest_image = select(func.max(Study.received_at)).where(Study.uid == fetch.study_uid)
            retrieve_study(archive, fetch.study_uid, self._spool, lambda: self._database.column(latest_image))
            fetch.state = TransferState.DONE
        except Rejected as error:
            fetch.state, fetch.error = TransferState.REJECTED, str(error)
        except IncompleteRetrieval as error:
            _count_failure(fetch, str(error))
        except (Unavailable, OSError, OperationalError) as error:
            fetch.state = TransferState.PENDING
            back_off(fetch, "the database can't be reached" if isinstance(error, OperationalError) else str(error))
        except Exception as error:
            log.exception("Fetch %d from %s failed", fetch.id, fetch.archive)
            _count_failure(fetch, f"{type(error).__name__} in pleura; see the log")
        if fetch.error:
            log.warning("Fetch %d from %s: %s", fetch.id, fetch.archive, fetch.error)


def _count_failure(fetch: Fetch, error: str) -> None:
    """Record a failure that is no outage, and so may never pass."""
    fetch.failures += 1
    fetch.state = TransferState.REJECTED if fetch.failures >= MAX_FAILURES else TransferState.PENDING
    back_off(fetch, error)


def retrieved(database: Database) -> Sequence[int]:
    """Return the fetches that have ended but are not closed. Their images may still be in the inbox."""
    over = Fetch.state.in_([TransferState.DONE, TransferState.REJECTED])
    return database.column(select(Fetch.id).where(Fetch.finished_at.is_(None), over))


def close(database: Database, fetch_ids: Sequence[int]) -> None:
    """Close fetches whose images are now indexed, and mark the fully retrieved studies as complete."""
    for fetch_id in fetch_ids:
        with database.write() as session:
            fetch = session.get_one(Fetch, fetch_id)
            fetch.finished_at = now()
            if fetch.state is TransferState.DONE:
                _mark_complete(session, fetch)


def _mark_complete(session: Session, fetch: Fetch) -> None:
    studies = session.scalars(select(Study).filter_by(uid=fetch.study_uid)).all()
    for study in studies:
        study.complete = True
        note_course_changed(session, study)
    if not studies:
        fetch.state = TransferState.REJECTED
        fetch.error = "the archive reported success, but no image of the study came; check its address for this node"
        log.warning("Fetch %d from %s: %s", fetch.id, fetch.archive, fetch.error)
