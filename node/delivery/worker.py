"""Sends the pending deliveries. Each destination has a thread of its own, so one that is down delays no other."""

import logging
from dataclasses import replace

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.connections import NotSent, Rejected, Unavailable
from pleura.node.delivery import commitment
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.reports.content import report_for
from pleura.node.delivery.senders import sender_for
from pleura.node.delivery.sent_objects import retraction_for
from pleura.node.intake.checksums import DamagedResult, check_result
from pleura.node.intake.spool import Spool
from pleura.node.jobs.deliveries import record_attempt
from pleura.node.jobs.owed import carries_result
from pleura.node.settings import Settings
from pleura.node.settings.peers import TAKE_BACKS, ObjectStore, ReportingSystem
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Delivery, Job, Series, Study, TransferState, now

log = logging.getLogger(__name__)

FILES = {"seg": "seg.dcm", "sr": "sr.dcm", "summary": "summary.dcm", "outlines": "outlines", "json": "result.json"}
PAUSE_S = 1


class DeliveryWorker:
    def __init__(self, destination: str, settings: Settings, database: Database, spool: Spool) -> None:
        self._destination, self._settings, self._database, self._spool = destination, settings, database, spool
        self._peer = peer = settings.effective_destinations[destination]
        self._sender, self._takes_reports = sender_for(peer, settings.dicom.ae_title), isinstance(peer, ReportingSystem)
        self._wants_plain_sr = isinstance(peer, ObjectStore) and peer.plain_sr

    def step(self) -> float:
        """Send the delivery that is due first, and return the seconds to wait before the next step.

        After a crash between sending and recording, the same is sent again; its UID or ID shows that it is a repeat.
        """
        due = select(Delivery).filter_by(state=TransferState.PENDING, destination=self._destination)
        due = due.where(Delivery.due_at <= now()).order_by(Delivery.is_backlog, Delivery.due_at, Delivery.id).limit(1)
        if not (first := self._database.column(due)):
            return PAUSE_S
        if first[0].is_stored and commitment.commits(self._peer):
            is_asked = commitment.request_commitment(self._database, self._peer, self._settings.dicom.ae_title, *first)
            return 0 if is_asked else PAUSE_S
        with self._database.write() as session:
            if not (delivery := session.scalar(due)) or not (delivery := self._in_order(session, delivery)):
                return 0
            payload = self._payload(session, delivery)
            may_have_arrived_before, delivery.may_have_arrived = delivery.may_have_arrived, True
            delivery.as_plain_sr = payload.plain_sr
        failure = self._send(payload)
        if isinstance(failure, Rejected) and delivery.item == "sr" and not payload.plain_sr:
            failure = self._send(payload := replace(payload, plain_sr=True))  # It may not know Comprehensive 3D SR.
        state = _state_after(failure)
        with self._database.write() as session:
            # Its study may have been erased meanwhile, and its number given to a delivery of another job.
            if not (delivery := session.scalar(select(Delivery).filter_by(id=delivery.id, job_id=delivery.job_id))):
                return 0
            # What was queued when it was cancelled has counted on its arrival.
            if _left_nothing(delivery, failure) and delivery.state is not TransferState.CANCELLED:
                delivery.may_have_arrived = may_have_arrived_before
            delivery.as_plain_sr = payload.plain_sr
            if not failure and commitment.commits(self._peer) and carries_result(delivery):
                commitment.mark_stored(delivery)
            else:
                record_attempt(session, delivery, state, str(failure or ""))
        return PAUSE_S if state is TransferState.PENDING else 0

    def _in_order(self, session: Session, delivery: Delivery) -> Delivery | None:
        """Return the first pending message about the same study. If that is not yet due, make this one wait for it."""
        if not self._takes_reports:
            return delivery
        study = select(Delivery).join(Job).join(Series).join(Study).where(Study.uid == delivery.job.series.study.uid)
        first = next(  # Filtered here, or the database might read through all that the destination has pending.
            each
            for each in session.scalars(study.order_by(Delivery.id))
            if each.destination == self._destination and each.state is TransferState.PENDING
        )
        if first.due_at <= now():
            return first
        delivery.due_at = first.due_at
        return None

    def _payload(self, session: Session, delivery: Delivery) -> Payload:
        job, series = delivery.job, delivery.job.series
        path = self._spool.results(series.identity, job.folder or "") / FILES.get(delivery.item, "")
        report = report_for(session, delivery, self._settings) if self._takes_reports else None
        retraction = retraction_for(session, delivery) if delivery.item in TAKE_BACKS else None
        plain_sr = delivery.item == "sr" and self._wants_plain_sr
        return Payload(series.study.uid, job.name, path, delivery.notice, report, retraction, plain_sr)

    def _send(self, payload: Payload) -> Exception | None:
        """Return the failure, if there is one. Its text is fit for users and for the log."""
        try:
            if not (payload.notice or payload.report or payload.retraction):
                check_result(payload.path)
            self._sender.send(payload)
        except DamagedResult as error:
            return Rejected(error)
        except (Rejected, Unavailable, OSError) as error:
            return error
        except Exception as error:  # Back off here too, or this delivery would block the ones behind it.
            log.exception("Sending to %s failed", self._destination)
            return Unavailable(f"{type(error).__name__}; see the log")
        return None


def _left_nothing(delivery: Delivery, failure: Exception | None) -> bool:
    """The outlines are many files, and a failure says nothing of those that went before it."""
    return isinstance(failure, NotSent | Rejected) and delivery.item != "outlines"


def _state_after(failure: Exception | None) -> TransferState:
    if failure is None:
        return TransferState.DONE
    return TransferState.REJECTED if isinstance(failure, Rejected) else TransferState.PENDING
