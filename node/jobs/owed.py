"""Works out what a job owes a destination, from its present facts and from what the destination has been sent."""

from enum import StrEnum

from sqlalchemy.orm import Session

from pleura.node.settings.peers import REPORT, TAKE_BACKS
from pleura.node.storage.tables import ActiveDestination, Delivery, Job, TransferState


class Message(StrEnum):
    """The items that a reporting system is sent. A result and those that replace it are one report there."""

    PRELIMINARY = "preliminary report"
    REPLACEMENT = "preliminary replacement"
    FINAL = "final report"
    CORRECTED = "corrected report"
    WITHDRAWAL = "withdrawal"


RETRACTIONS = (Message.WITHDRAWAL, *TAKE_BACKS)
"""The items that take a result back. They wait for no reader and, like notices, don't change their job's state."""


def owed_items(session: Session, job: Job, destination: ActiveDestination) -> list[str]:
    """Return all that the destination should get for this published job, including what it has already."""
    if is_kept_back(job):
        return []
    if REPORT in destination.objects:
        return _owed_messages(session, job, destination)
    if job.replaced_by_id or job.withdrawn_at:  # Its objects could reach a PACS after the new result.
        return [destination.take_back] if destination.take_back and _is_obsolete(session, job, destination.name) else []
    # The outlines are written only while some destination lists them.
    written = {"json", *job.result["objects"]} if job.folder and job.result else set()
    return [each for each in destination.objects if each in written]


def is_kept_back(job: Job) -> bool:
    """Whether no destination hears of the job. A withdrawal is told if a result that it replaced may have been sent."""
    return job.is_only_a_prior and not (job.withdrawn_at and job.replaces_id)


def is_held(job: Job, destination: ActiveDestination) -> bool:
    return destination.wait_for_acceptance and not job.accepted_at


def carries_result(delivery: Delivery) -> bool:
    return not delivery.notice and delivery.item not in RETRACTIONS


def was_sent(job: Job, destination: str) -> bool:
    """Whether the destination has, or may have, some of the job's result."""
    return any(each.may_have_arrived for each in job.deliveries if each.destination == destination)


def earlier_versions(session: Session, job: Job) -> list[Job]:
    """Return the jobs whose results led up to this one, latest first. After a withdrawal, a result begins anew."""
    versions = []
    while job.replaces_id and not (job := session.get_one(Job, job.replaces_id)).withdrawn_at:
        versions.append(job)
    return versions


def _is_obsolete(session: Session, job: Job, destination: str) -> bool:
    """Whether the destination has objects to take back. A replaced result stays there until a later one has come."""
    if not was_sent(job, destination):
        return False
    while job.replaced_by_id and not job.withdrawn_at:
        job = session.get_one(Job, job.replaced_by_id)
        states = {each.state for each in job.deliveries if each.destination == destination and carries_result(each)}
        if TransferState.DONE in states and TransferState.PENDING not in states:
            return True
    return bool(job.withdrawn_at)


def _owed_messages(session: Session, job: Job, destination: ActiveDestination) -> list[str]:
    has_earlier = any(was_sent(each, destination.name) for each in earlier_versions(session, job))
    if job.withdrawn_at:
        return [Message.WITHDRAWAL] if has_earlier or was_sent(job, destination.name) else []
    if job.replaced_by_id:
        return []
    if job.accepted_at or destination.wait_for_acceptance:
        return [Message.CORRECTED if has_earlier else Message.FINAL]
    return [Message.REPLACEMENT if has_earlier else Message.PRELIMINARY]
