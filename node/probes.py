"""Checks each peer at intervals, so that a failure shows even while nothing is to be sent."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import select

from pleura.node.audit import syslog
from pleura.node.connections import Rejected, Unavailable
from pleura.node.delivery.senders import sender_for
from pleura.node.intake.archives import archive_for
from pleura.node.periodic import PeriodicThread
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Probe, now

log = logging.getLogger(__name__)

ANSWER_TIMEOUT_S = 20
"""With the default interval of 30 s, this lets even a peer that never answers show within a minute."""


@dataclass(frozen=True)
class PeerCheck:
    subject: str
    """Such as "destination pacs"."""
    run: Callable[[], None]
    every_s: float


def peer_checks(settings: Settings) -> list[PeerCheck]:
    calling = settings.dicom.ae_title
    checks = [
        PeerCheck(f"destination {name}", sender_for(peer, calling).check, peer.check_every_s)
        for name, peer in settings.effective_destinations.items()
    ] + [
        PeerCheck(f"archive {name}", archive_for(peer, calling).check, peer.check_every_s)
        for name, peer in settings.archives.items()
    ]
    if server := settings.syslog:
        checks.append(PeerCheck("syslog server", partial(syslog.send, server), server.check_every_s))
    return checks


class Prober:
    """Runs one peer's check, and stores the outcome for the health report."""

    def __init__(self, check: PeerCheck, database: Database) -> None:
        self._check, self._database = check, database
        self._attempt, self._error = threading.Thread(), ""
        self.thread = PeriodicThread(f"check of {check.subject}", self.step)

    def step(self) -> float:
        """The check has a thread of its own, since nothing can interrupt one that waits for a dead network share."""
        if self.thread.stopping.is_set():
            return self._check.every_s
        if not self._attempt.is_alive():
            self._attempt = threading.Thread(target=self._run_check, daemon=True)
            self._attempt.start()
        self._attempt.join(ANSWER_TIMEOUT_S)
        self._record(f"it did not answer within {ANSWER_TIMEOUT_S} s" if self._attempt.is_alive() else self._error)
        return self._check.every_s

    def _run_check(self) -> None:
        try:
            self._check.run()
            self._error = ""
        except (Rejected, Unavailable, OSError) as error:
            self._error = str(error).rstrip(".") or type(error).__name__
        except Exception as error:
            log.exception("The check of %s failed", self._check.subject)
            self._error = f"{type(error).__name__}; see the log"

    def _record(self, error: str) -> None:
        subject = self._check.subject
        with self._database.write() as session:
            probe = session.scalar(select(Probe).filter_by(subject=subject)) or Probe(subject=subject, error="")
            if error != probe.error:
                log.warning("The %s %s", subject, f"fails its check: {error}" if error else "answers again")
            probe.error, probe.checked_at = error, now()
            probe.failing_since = (probe.failing_since or now()) if error else None
            session.add(probe)
