"""Decides what each job owes to each destination, and when its delivery is over. `node.delivery` does the sending."""

import logging
from collections.abc import Collection

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from pleura.node.grouping import grouped
from pleura.node.jobs.lifecycle import active_destinations, back_off, finish
from pleura.node.settings import Settings
from pleura.node.settings.peers import Webhook
from pleura.node.storage.database import Database
from pleura.node.storage.tables import UNSENT, ActiveDestination, Delivery, Job, State, TransferState, now

log = logging.getLogger(__name__)

NOT_DELIVERED = (State.DELIVERING, State.UNDELIVERED)


def activate_destinations(settings: Settings, database: Database) -> None:
    """Record the destinations with which the node is starting, and adapt the pending deliveries to them."""
    with database.write() as session:
        session.execute(delete(ActiveDestination))
        active = {
            name: ActiveDestination(
                name=name,
                objects=[] if isinstance(peer, Webhook) else list(dict.fromkeys(peer.objects)),
                events=list(peer.events) if isinstance(peer, Webhook) else [],
            )
            for name, peer in settings.effective_destinations.items()
        }
        session.add_all(active.values())
        # The first release went on delivering a result after it was replaced.
        for job in session.scalars(select(Job).where(Job.state.in_(NOT_DELIVERED), Job.replaced_by_id.is_not(None))):
            cancel_replaced(session, job)
        for delivery in session.scalars(select(Delivery).filter_by(state=TransferState.PENDING)).all():
            destination = active.get(delivery.destination)
            if destination is None or not (destination.events if delivery.notice else destination.objects):
                reason = "this destination is no longer in the settings"
                record_attempt(session, delivery, TransferState.REJECTED, reason)
            elif delivery.state is TransferState.PENDING and not destination.takes(delivery.item):
                _cancel(delivery, "the settings no longer ask for it")
                if not delivery.notice:
                    queue_objects(delivery.job, [destination])
                    _update_job(session, delivery.job)


def queue_objects(job: Job, destinations: Collection[ActiveDestination], resend: bool = False) -> int:
    """Queue the objects of the job's result that the destinations lack, or all with `resend`. Return their count."""
    known = {(each.destination, each.item): each for each in job.deliveries}
    count = 0
    for destination in destinations:
        for item in destination.objects:
            delivery = known.get((destination.name, item))
            if delivery is None:
                job.deliveries.append(delivery := Delivery(destination=destination.name, item=item))
            elif delivery.state is TransferState.DONE and not resend:
                continue
            _make_due(delivery)
            count += 1
    if count:
        _resume(job)
    return count


def retry_unsent(session: Session, job: Job) -> None:
    """Queue what is unsent, following the node's present destinations rather than those of the first attempt."""
    active = {each.name: each for each in active_destinations(session)}
    for delivery in job.deliveries:
        if delivery.state in UNSENT:
            is_wanted = delivery.destination in active and active[delivery.destination].takes(delivery.item)
            if is_wanted or not active:  # None is recorded between an upgrade and the node's next start.
                _make_due(delivery)
            else:
                _cancel(delivery, "the settings no longer ask for it")
    if job.state in NOT_DELIVERED:
        _resume(job)
        queue_objects(job, active.values())
        _update_job(session, job)


def cancel_replaced(session: Session, job: Job) -> None:
    """Stop delivering a result that was replaced, or it could reach a PACS after the new one. Its notices still go."""
    if job.state not in NOT_DELIVERED:
        return
    for delivery in _unsent_objects(job):
        _cancel(delivery, f"job {job.replaced_by_id} has the new result")
    finish(session, job, State.REPLACED, "")


def record_attempt(session: Session, delivery: Delivery, state: TransferState, error: str) -> None:
    """Store how an attempt to send ended. `state` is `PENDING` after a failure that may pass."""
    job = delivery.job
    delivery.attempts += 1
    if state is TransferState.DONE:
        delivery.state, delivery.error, delivery.finished_at = state, "", now()
        job.record("delivered", _describe(delivery))
    elif delivery.state is TransferState.CANCELLED:  # It was cancelled while it was being sent.
        return
    elif state is TransferState.REJECTED:
        delivery.state, delivery.error, delivery.finished_at = state, error, now()
        job.record("rejected", f"{_describe(delivery)}: {error}")
        log.error("Job %d: %s was rejected: %s; see `pleura jobs show %d`", job.id, _describe(delivery), error, job.id)
    else:
        if error != delivery.error:
            job.record("delivery delayed", f"{_describe(delivery)}: {error}")
            log.warning("Job %d: %s will be tried again: %s", job.id, _describe(delivery), error)
        back_off(delivery, error)
    if not delivery.notice:
        _update_job(session, job)


def _update_job(session: Session, job: Job) -> None:
    if job.state is not State.DELIVERING:
        return
    unsent = _unsent_objects(job)
    job.reason = _explain_failures(unsent)
    if any(one.state is TransferState.PENDING for one in unsent):
        return
    if unsent:
        finish(session, job, State.UNDELIVERED, job.reason)
    elif job.finished_at:  # It was done before `pleura jobs send`, and neither its time nor its notice is repeated.
        job.state = State.DONE
    else:
        finish(session, job, State.DONE, "")


def _explain_failures(deliveries: Collection[Delivery]) -> str:
    """Return a sentence for each destination and error, such as "seg, sr to pacs: it answered HTTP 409."."""
    failures = grouped((each for each in deliveries if each.error), lambda each: (each.destination, each.error))
    return " ".join(
        f"{', '.join(each.item for each in alike)} to {destination}: {error}."
        for (destination, error), alike in failures.items()
    )


def _resume(job: Job) -> None:
    if job.state is State.UNDELIVERED:
        job.finished_at = None
    job.state = State.DELIVERING


def _unsent_objects(job: Job) -> list[Delivery]:
    return [each for each in job.deliveries if not each.notice and each.state in UNSENT]


def _make_due(delivery: Delivery) -> None:
    delivery.state, delivery.error, delivery.due_at, delivery.finished_at = TransferState.PENDING, "", now(), None


def _cancel(delivery: Delivery, reason: str) -> None:
    delivery.state, delivery.error, delivery.finished_at = TransferState.CANCELLED, "", now()
    delivery.job.record("cancelled", f"{_describe(delivery)}: {reason}")


def _describe(delivery: Delivery) -> str:
    return f"{delivery.item}{' notice' if delivery.notice else ''} to {delivery.destination}"
