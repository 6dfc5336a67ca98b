"""Keeps each job's deliveries in line with what `owed` says, and its state in line with those deliveries.

`node.delivery` does the sending.
"""

import logging
from collections.abc import Collection

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from pleura.node.grouping import grouped
from pleura.node.jobs.lifecycle import active_destinations, back_off, finish
from pleura.node.jobs.owed import RETRACTIONS, Message, carries_result, earlier_versions, is_held, owed_items
from pleura.node.settings import Settings
from pleura.node.settings.peers import Webhook
from pleura.node.storage.database import Database
from pleura.node.storage.tables import NODE, UNSENT, ActiveDestination, Delivery, Job, State, TransferState, now

log = logging.getLogger(__name__)

NOT_DELIVERED = (State.DELIVERING, State.UNDELIVERED, State.HELD)
OUTSTANDING = (*UNSENT, TransferState.HELD)


def update_deliveries(session: Session, job: Job) -> None:
    """Queue, hold or cancel the job's deliveries by its present facts, and set its state by them.

    Call this when its result is published, accepted, replaced or withdrawn. Calling it again changes nothing.
    """
    active = {each.name: each for each in active_destinations(session)}
    for delivery in job.deliveries:
        if delivery.notice:
            if delivery.state is TransferState.HELD and (job.replaced_by_id or job.withdrawn_at):
                _cancel(delivery)
            elif delivery.state is TransferState.HELD and job.accepted_at:
                _queue_notice(delivery, active.get(delivery.destination))
        elif delivery.state in OUTSTANDING and delivery.destination not in active:
            _cancel(delivery)
    for destination in active.values():
        _queue_owed(session, job, destination)
    _update_state(session, job)
    _take_back_earlier(session, job)


def send_to(session: Session, job: Job, destinations: Collection[ActiveDestination], resend: bool) -> list[Delivery]:
    """Queue or hold what the destinations lack of an existing result, or all with `resend`. Return that."""
    again = (*OUTSTANDING, TransferState.DONE) if resend else OUTSTANDING
    queued = [each for destination in destinations for each in _queue_owed(session, job, destination, again)]
    for delivery in queued:
        delivery.is_backlog = job.finished_at is not None
    _update_state(session, job)
    return queued


def retry_unsent(session: Session, job: Job) -> None:
    """Queue what is unsent, following the node's present destinations rather than those of the first attempt."""
    active = {each.name: each for each in active_destinations(session)}
    for delivery in job.deliveries:
        if delivery.state in UNSENT and delivery.notice and active:
            _queue_notice(delivery, active.get(delivery.destination))
        elif delivery.state in UNSENT:
            _make_due(delivery)
    if not active:  # None is recorded between an upgrade and the node's next start.
        _update_state(session, job)
    elif any(each.state in UNSENT and not each.notice for each in job.deliveries):
        update_deliveries(session, job)


def activate_destinations(settings: Settings, database: Database) -> None:
    """Record the destinations with which the node is starting, and adapt the pending deliveries to them.

    What is held stays held, so that the end of a silent trial does not send all of the trial's results.
    """
    with database.write() as session:
        session.execute(delete(ActiveDestination))
        active = {
            name: ActiveDestination(
                name=name,
                objects=[] if isinstance(peer, Webhook) else list(dict.fromkeys(peer.objects)),
                events=list(peer.events) if isinstance(peer, Webhook) else [],
                wait_for_acceptance=peer.wait_for_acceptance,
                take_back=getattr(peer, "take_back", None),
            )
            for name, peer in settings.effective_destinations.items()
        }
        session.add_all(active.values())
        # The first release went on delivering a result after it was replaced.
        for job in session.scalars(select(Job).where(Job.state.in_(NOT_DELIVERED), Job.replaced_by_id.is_not(None))):
            update_deliveries(session, job)
        for delivery in session.scalars(select(Delivery).filter_by(state=TransferState.PENDING)).all():
            destination = active.get(delivery.destination)
            if destination is None or not (destination.events if delivery.notice else destination.objects):
                reason = "this destination is no longer in the settings"
                record_attempt(session, delivery, TransferState.REJECTED, reason)
            elif delivery.notice:
                _queue_notice(delivery, destination)
            else:
                _queue_owed(session, delivery.job, destination)
                _update_state(session, delivery.job)


def record_attempt(session: Session, delivery: Delivery, state: TransferState, error: str) -> None:
    """Store how an attempt to send ended. `state` is `PENDING` after a failure that may pass."""
    job = delivery.job
    delivery.attempts += 1
    if state is TransferState.DONE:
        delivery.state, delivery.error, delivery.finished_at = state, "", now()
        if delivery.item == "deletion":
            job.record("deleted", f"its objects in {delivery.destination}", actor=NODE)
        else:
            job.record("delivered", _describe(delivery), actor=NODE)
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
    if carries_result(delivery):
        _update_state(session, job)
        _take_back_earlier(session, job)


def _take_back_earlier(session: Session, job: Job) -> None:
    """The results that this one replaced can be taken back once it has been delivered, or is itself withdrawn."""
    for earlier in earlier_versions(session, job):
        for destination in active_destinations(session):
            if destination.take_back:
                _queue_owed(session, earlier, destination)


def _queue_owed(
    session: Session, job: Job, destination: ActiveDestination, again: Collection[TransferState] = ()
) -> list[Delivery]:
    """Return the deliveries that were queued or held by this call. Those in a state of `again` are queued anew."""
    owed = owed_items(session, job, destination)
    known = {each.item: each for each in job.deliveries if each.destination == destination.name and not each.notice}
    for item, delivery in known.items():
        if delivery.state in OUTSTANDING and item not in owed:
            _cancel(delivery)
    queued = []
    for item in owed:
        must_wait = is_held(job, destination) and item not in RETRACTIONS
        outdated = TransferState.PENDING if must_wait else TransferState.HELD
        if item not in known:
            known[item] = Delivery(destination=destination.name, item=item)
            job.deliveries.append(known[item])
        elif known[item].state not in (outdated, TransferState.CANCELLED, *again):
            continue
        _make_due(known[item], must_wait)
        queued.append(known[item])
    return queued


def _queue_notice(delivery: Delivery, destination: ActiveDestination | None) -> None:
    if destination and delivery.item in destination.events:
        _make_due(delivery, is_held(delivery.job, destination) and bool(delivery.job.published_at))
    else:
        _cancel(delivery)


def _update_state(session: Session, job: Job) -> None:
    if not job.published_at or job.withdrawn_at:
        return
    outstanding = [each for each in job.deliveries if carries_result(each) and each.state in OUTSTANDING]
    state = _state_for(job, {each.state for each in outstanding})
    reason = _explain_failures(outstanding)
    if job.state is State.UNDELIVERED and state is not job.state:
        job.finished_at = None
    if state in (job.state, State.DELIVERING):
        job.state, job.reason = state, reason
    elif job.finished_at and state in (State.DONE, State.HELD):  # Neither its time nor its notice is repeated.
        job.state, job.reason = state, reason
        job.series.idle_since = job.series.idle_since or now()  # Files that outlasted the images can now expire.
    else:
        finish(session, job, state, reason)


def _state_for(job: Job, outstanding: Collection[TransferState]) -> State:
    if job.replaced_by_id:
        return State.REPLACED if job.state in NOT_DELIVERED else job.state
    if TransferState.PENDING in outstanding:
        return State.DELIVERING
    if TransferState.REJECTED in outstanding:
        return State.UNDELIVERED
    return State.HELD if outstanding else State.DONE


def _explain_failures(deliveries: Collection[Delivery]) -> str:
    """Return a sentence for each destination and error, such as "seg, sr to pacs: it answered HTTP 409."."""
    failures = grouped((each for each in deliveries if each.error), lambda each: (each.destination, each.error))
    return " ".join(
        f"{', '.join(each.item for each in alike)} to {destination}: {error}."
        for (destination, error), alike in failures.items()
    )


def _make_due(delivery: Delivery, must_wait: bool = False) -> None:
    delivery.state = TransferState.HELD if must_wait else TransferState.PENDING
    delivery.error, delivery.due_at, delivery.finished_at = "", now(), None


def _cancel(delivery: Delivery) -> None:
    job = delivery.job
    if delivery.item in RETRACTIONS:
        reason = "it is no longer called for"
    elif job.withdrawn_at:
        reason = "the result was withdrawn"
    elif job.replaced_by_id:
        reason = f"job {job.replaced_by_id} has the new result"
    elif job.accepted_at and delivery.item in (Message.PRELIMINARY, Message.REPLACEMENT):
        reason = "the result was accepted"
    else:
        reason = "the settings no longer ask for it"
    delivery.state, delivery.error, delivery.finished_at = TransferState.CANCELLED, "", now()
    job.record("cancelled", f"{_describe(delivery)}: {reason}")


def _describe(delivery: Delivery) -> str:
    return f"{delivery.item}{' notice' if delivery.notice else ''} to {delivery.destination}"
