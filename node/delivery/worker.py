"""Sends the pending deliveries. Each destination has a thread of its own, so one that is down delays no other."""

import logging

from sqlalchemy import select

from pleura.node.connections import Rejected, Unavailable
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders import sender_for
from pleura.node.intake.checksums import DamagedResult, check_result
from pleura.node.intake.spool import Spool
from pleura.node.jobs.deliveries import record_attempt
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Delivery, Job, TransferState, now

log = logging.getLogger(__name__)

FILES = {"seg": "seg.dcm", "sr": "sr.dcm", "summary": "summary.dcm", "json": "result.json"}
PAUSE_S = 1


class DeliveryWorker:
    def __init__(self, destination: str, settings: Settings, database: Database, spool: Spool) -> None:
        self._destination, self._database, self._spool = destination, database, spool
        self._sender = sender_for(settings.effective_destinations[destination], settings.dicom.ae_title)

    def step(self) -> float:
        """Send the delivery that is due first, and return the seconds to wait before the next step.

        After a crash between sending and recording, the same file is sent again; a PACS recognises it by its UID.
        """
        due = select(Delivery).filter_by(state=TransferState.PENDING, destination=self._destination)
        # A new result goes ahead of the old ones that `pleura jobs send` has queued.
        due = due.join(Job).order_by(Job.finished_at.is_not(None), Delivery.due_at, Delivery.id)
        with self._database.read() as session:
            delivery = session.scalar(due.where(Delivery.due_at <= now()).limit(1))
            if delivery is None:
                return PAUSE_S
            payload = self._payload(delivery)
        state, error = self._send(payload)
        with self._database.write() as session:
            record_attempt(session, session.get_one(Delivery, delivery.id), state, error)
        return PAUSE_S if state is TransferState.PENDING else 0

    def _payload(self, delivery: Delivery) -> Payload:
        job, series = delivery.job, delivery.job.series
        path = self._spool.results(series.identity, job.folder or "") / FILES.get(delivery.item, "")
        return Payload(series.study.uid, f"{job.id}-{(job.key or '')[:8]}", path, delivery.notice)

    def _send(self, payload: Payload) -> tuple[TransferState, str]:
        try:
            if not payload.notice:
                check_result(payload.path)
            self._sender.send(payload)
        except (Rejected, DamagedResult) as error:
            return TransferState.REJECTED, str(error)
        except (Unavailable, OSError) as error:
            return TransferState.PENDING, str(error)
        except Exception as error:  # Back off here too, or this delivery would block the ones behind it.
            log.exception("Sending to %s failed", self._destination)
            return TransferState.PENDING, f"{type(error).__name__}; see the log"
        return TransferState.DONE, ""
