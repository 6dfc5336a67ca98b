"""The loop in `pleura serve` that moves jobs along. One thread runs all its steps, so they never race each other."""

import time
from collections.abc import Callable

from pleura.node.intake.spool import Spool
from pleura.node.jobs import erasure, fetching, recovery
from pleura.node.jobs.comparisons import update_comparisons
from pleura.node.jobs.dispatch import is_busy, queue_studies, recover_leases
from pleura.node.jobs.indexing import index_arrivals
from pleura.node.jobs.publishing import publish_outcomes
from pleura.node.jobs.queue import Queue
from pleura.node.jobs.retention import delete_expired, erase_expired
from pleura.node.jobs.waiting_segs import resume_waiting_segs
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.lock import locked_spool
from pleura.node.storage.tables import now

BUSY_PAUSE_S, IDLE_PAUSE_S, MAINTENANCE_EVERY_S, EXPIRY_EVERY_S = 0.05, 1, 2, 3600


class Scheduler:
    def __init__(
        self, settings: Settings, database: Database, spool: Spool, queue: Queue, on_published: Callable[[], None]
    ) -> None:
        self._settings, self._database, self._spool, self._queue = settings, database, spool, queue
        self._on_published = on_published
        self._listening_since = self._previous_moment = now()
        self._has_recovered = False
        self._maintenance_due = self._expiry_due = 0.0

    def step(self) -> float:
        with locked_spool(self._settings):
            if not self._advance():
                return 0
        time.sleep(BUSY_PAUSE_S)  # Each image wakes this thread; let a few gather for one transaction.
        return BUSY_PAUSE_S if is_busy(self._database) else IDLE_PAUSE_S

    def _advance(self) -> bool:
        """Run each step once. Return False if the round ended early, and the next must follow at once."""
        settings, database = self._settings, self._database
        moment, retrieved = now(), fetching.retrieved(database)
        if moment < self._previous_moment or not self._has_recovered:
            recovery.clamp_future_times(database, moment)
            self._listening_since = min(self._listening_since, moment)
        self._previous_moment = moment
        erasure.sweep(settings, database, self._spool)
        index_arrivals(self._spool, database)
        if not self._has_recovered:
            recovery.recover_images(database, self._spool)
            self._has_recovered = True
            return False  # The recovered images must be indexed before any study is queued or published.
        fetching.close(database, retrieved)
        if time.monotonic() >= self._maintenance_due:
            recover_leases(database, self._queue, settings)
            update_comparisons(database, settings, moment)
            delete_expired(database, self._spool, settings)
            self._maintenance_due = time.monotonic() + MAINTENANCE_EVERY_S
        if time.monotonic() >= self._expiry_due:
            has_more = erase_expired(database, settings)
            self._expiry_due = time.monotonic() + (MAINTENANCE_EVERY_S if has_more else EXPIRY_EVERY_S)
        resume_waiting_segs(database, settings)
        queue_studies(database, self._queue, settings, moment)
        if publish_outcomes(database, settings, moment, self._listening_since):
            self._on_published()
        return True
