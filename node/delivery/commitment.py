"""Storage Commitment (PS3.4 annex J): asks a destination to take responsibility for the objects that it has stored.

A delivery that is stored stays pending until a report commits it. The report may come on the association of the
request, or on a new one to the node's listener, also after a restart. Without a report, the request is repeated.
"""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from typing import TypeGuard

from pydicom import Dataset
from pydicom.uid import generate_uid
from pynetdicom import evt
from pynetdicom.status import code_to_category
from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.connections import STORAGE_COMMITMENT, Rejected, Unavailable
from pleura.node.delivery.senders.cstore import commitment_association
from pleura.node.delivery.sent_objects import objects_of
from pleura.node.jobs.deliveries import record_attempt
from pleura.node.results.rejection_note import Reference
from pleura.node.settings import Settings
from pleura.node.settings.peers import Destination, DicomDestination
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Delivery, TransferState, now

WELL_KNOWN_INSTANCE, REQUEST_COMMITMENT = "1.2.840.10008.1.20.1.1", 1
SAME_ASSOCIATION_S, POLL_S = 1, 0.05
FINAL_FAILURES = {0x0119: "it has another class of object under this UID", 0x0122: "it can't commit this SOP class"}
NO_REPORT = (
    "it has stored it, and not yet reported on its commitment; check that it knows this node's AE title, address "
    "and port, and that dicom.senders allows it"
)


def commits(peer: Destination) -> TypeGuard[DicomDestination]:
    return isinstance(peer, DicomDestination) and peer.storage_commitment


def mark_stored(delivery: Delivery) -> None:
    """Keep the delivery pending, and have its commitment requested once the job's other objects are stored."""
    delivery.is_stored, delivery.due_at, delivery.transaction_root = True, now(), None
    if not delivery.error:  # Or a failure that lasts would fill the timeline.
        delivery.job.record("stored", f"{delivery.item} at {delivery.destination}, which is yet to commit it")


def request_commitment(database: Database, peer: DicomDestination, calling: str, due: Delivery) -> bool:
    """Ask to commit all that the destination has stored of the job of `due`. Return False if it can't be asked."""
    awaited = select(Delivery).filter_by(
        job_id=due.job_id, destination=due.destination, state=TransferState.PENDING, is_stored=True
    )
    with database.write() as session:
        if not (deliveries := session.scalars(awaited).all()):
            return True
        root = next((each.transaction_root for each in deliveries if each.transaction_root), generate_uid(None))
        repeated = [each.id for each in deliveries if each.transaction_root]
        ask_again_at = now() + timedelta(seconds=peer.commitment_timeout_s)
        for each in deliveries:
            each.transaction_root, each.due_at = root, ask_again_at
        # No Transaction UID may be used twice, and yet a late report on an earlier request must count.
        request = _request(f"{root}.{time.time_ns() // 10**6}", objects_of(deliveries))
    try:
        _send(database, peer, calling, request, lambda: not database.column(awaited.limit(1)))
    except (Rejected, Unavailable, OSError) as error:
        state = TransferState.REJECTED if isinstance(error, Rejected) else TransferState.PENDING
        with database.write() as session:
            for each in session.scalars(awaited).all():
                record_attempt(session, each, state, str(error))
        return False
    with database.write() as session:
        for each in session.scalars(awaited.where(Delivery.id.in_(repeated))).all():
            record_attempt(session, each, TransferState.PENDING, NO_REPORT)
            each.due_at = ask_again_at
    return True


def report_handler(settings: Settings, database: Database) -> Callable[[Dataset], None] | None:
    """Return what the listener is to do with a report, or None if no destination is asked for any."""
    return partial(record_report, database) if any(map(commits, settings.destinations.values())) else None


def record_report(database: Database, report: Dataset) -> None:
    """Finish the deliveries whose objects the report commits, and have those that it fails stored again."""
    root = str(report.TransactionUID).rpartition(".")[0]
    committed = {each.ReferencedSOPInstanceUID for each in report.get("ReferencedSOPSequence") or ()}
    failed = {each.ReferencedSOPInstanceUID: each.FailureReason for each in report.get("FailedSOPSequence") or ()}
    with database.write() as session:
        awaited = select(Delivery).filter_by(transaction_root=root, state=TransferState.PENDING, is_stored=True)
        for delivery in session.scalars(awaited).all():
            uids = {each.sop_instance_uid for each in objects_of([delivery])}
            if reasons := [failed[uid] for uid in uids & failed.keys()]:
                _record_failure(session, delivery, reasons[0])
            elif uids <= committed:
                delivery.is_stored = False
                record_attempt(session, delivery, TransferState.DONE, "")


def _record_failure(session: Session, delivery: Delivery, reason: int) -> None:
    """Most failures pass once the object is stored again, as when the archive was asked before it had filed it."""
    delivery.is_stored = False
    state = TransferState.REJECTED if reason in FINAL_FAILURES else TransferState.PENDING
    record_attempt(session, delivery, state, f"{FINAL_FAILURES.get(reason, 'it did not commit it')} ({reason:04X})")


def _request(transaction_uid: str, objects: Sequence[Reference]) -> Dataset:
    request = Dataset()
    request.TransactionUID, request.ReferencedSOPSequence = transaction_uid, []
    for each in objects:
        request.ReferencedSOPSequence.append(item := Dataset())
        item.ReferencedSOPClassUID, item.ReferencedSOPInstanceUID = each.sop_class_uid, each.sop_instance_uid
    return request


def _send(
    database: Database, peer: DicomDestination, calling: str, request: Dataset, is_reported: Callable[[], bool]
) -> None:
    """Send the N-ACTION, and keep the association open for a moment in case the report comes on it."""
    reporters: list[threading.Thread] = []

    def on_report(event: evt.Event) -> tuple[int, None]:
        reporters.append(threading.current_thread())
        record_report(database, event.event_information)
        return 0, None

    with commitment_association(peer, calling) as association:
        association.bind(evt.EVT_N_EVENT_REPORT, on_report)
        answer, _ = association.send_n_action(request, REQUEST_COMMITMENT, STORAGE_COMMITMENT, WELL_KNOWN_INSTANCE)
        status = answer.get("Status")
        is_taken = status is not None and code_to_category(status) in ("Success", "Warning")
        deadline = time.monotonic() + min(SAME_ASSOCIATION_S, peer.timeout_s / 2)
        while is_taken and not is_reported() and time.monotonic() < deadline:
            time.sleep(POLL_S)
        for thread in reporters:  # pynetdicom answers a report in a thread of its own, and must do so before release.
            thread.join()
    if not is_taken:
        how = "broke off" if status is None else f"answered DICOM status {status:04X} to"
        raise Unavailable(f"it {how} the request for commitment; check that it allows this from {calling}")
