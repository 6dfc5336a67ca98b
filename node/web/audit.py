"""Who signed in and who saw which job, for the audit trail. A live page that keeps asking is one viewing."""

import threading
import time
from collections.abc import Iterable

from pleura.node.jobs import actions
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Event

ONE_VIEWING_S = 900


class Audit:
    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._recorded: set[tuple[str, str, int]] = set()
        self._forget_at = 0.0

    def listed(self, job_ids: Iterable[int], actor: str) -> None:
        if new := [job_id for job_id in job_ids if self._is_new(actor, "listed", job_id)]:
            with self._database.write() as session:
                actions.record_listing(session, new, actor)
            self._recorded.update((actor, "listed", job_id) for job_id in new)

    def opened(self, job_id: int, actor: str, what: str = "viewed") -> None:
        with self._lock:  # A page and its slices are asked for at once.
            if self._is_new(actor, what, job_id):
                with self._database.write() as session:
                    actions.get_job(session, job_id).record(what, actor=actor)
                self._recorded.add((actor, what, job_id))

    def failed_sign_in(self, actor: str) -> None:
        """A run of failures is one entry too, so that a stranger can't fill the database."""
        if self._is_new(actor, "failed to sign in", 0):
            self.record("failed to sign in", actor)
            self._recorded.add((actor, "failed to sign in", 0))

    def record(self, kind: str, actor: str, detail: str = "") -> None:
        with self._database.write() as session:
            session.add(Event(kind=kind, detail=detail, actor=actor))

    def _is_new(self, actor: str, what: str, job_id: int) -> bool:
        if time.monotonic() >= self._forget_at:
            self._recorded, self._forget_at = set(), time.monotonic() + ONE_VIEWING_S
        return (actor, what, job_id) not in self._recorded
