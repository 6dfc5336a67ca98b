"""Says what is wrong with the node, for the top of the Health page and the mark on every page."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from pleura.node.export.wording import duration
from pleura.node.health.schema import Area, Health, HealthProblem
from pleura.node.storage.tables import RECOVERY, Delivery, Event, Job, State, TransferState, now

RECENT = timedelta(days=7)
"""What is over and may be past mending, such as a failed job, counts as a problem for this long."""
RECOVERY_SHOWN_FOR = timedelta(days=1)
LONG_WAIT_S = 900


def of_readiness(troubles: list[str]) -> list[HealthProblem]:
    advice = "If the cause is unclear, read the log and run `pleura doctor`."
    return [_problem(Area.NODE, f"Not ready: {trouble}", advice) for trouble in troubles]


def find(session: Session, health: Health) -> list[HealthProblem]:
    """Return every problem, with those first that hold up the most work."""
    return [
        *of_readiness(health["troubles"]),
        *_of_workers(health),
        *_of_peers(session, health),
        *_of_senders(health),
        *_of_queue(session, health),
        *_of_storage(session, health),
    ]


def _of_workers(health: Health) -> Iterator[HealthProblem]:
    for down in health["workers_down"]:
        title = f"The worker on {down['host']} ({down['device']}) is down"
        yield _problem(Area.WORKERS, title, _sentence(down["cause"]))
    for worker in health["workers"]:
        if worker["warning"]:
            yield _problem(Area.WORKERS, f"The GPU on {worker['host']} is not in use", worker["warning"])


def _of_peers(session: Session, health: Health) -> Iterator[HealthProblem]:
    for each in health["destinations"]:
        if each["error"]:
            yield _problem(Area.DESTINATIONS, f"Destination {each['name']} is failing", _sentence(each["error"]))
        yield from of_withdrawals(session, each["name"])
        if (latest := session.scalar(_rejected_by(each["name"]).limit(1))) and not _is_withdrawal(latest):
            title = f"Destination {each['name']} rejected part of job {latest.job_id}"
            yield _problem(Area.DESTINATIONS, title, _sentence(latest.error))
    for archive in health["archives"]:
        if archive["error"]:
            yield _problem(Area.ARCHIVES, f"Archive {archive['name']} is failing", _sentence(archive["error"]))
    if (syslog := health["syslog"]) and syslog["error"]:
        yield _problem(Area.AUDIT, "The audit trail can't be forwarded", _sentence(syslog["error"]))


def of_withdrawals(session: Session, destination: str) -> Iterator[HealthProblem]:
    """Yield a problem if the destination has lately refused to take a withdrawn result back."""
    of_withdrawn = session.scalars(_rejected_by(destination).join(Job).where(Job.withdrawn_at.is_not(None)))
    if kept := [*filter(_is_withdrawal, of_withdrawn)]:
        jobs = f"job {kept[0].job_id}" + (f" and {len(kept) - 1} more" if kept[1:] else "")
        title = f"Destination {destination} may still show the withdrawn result of {jobs}"
        yield _problem(Area.DESTINATIONS, title, f"{_sentence(kept[0].error)} Retry the job, or remove it there.")


def _rejected_by(destination: str) -> Select[Delivery]:
    rejected = select(Delivery).filter_by(state=TransferState.REJECTED, destination=destination)
    return rejected.where(Delivery.due_at >= now() - RECENT).order_by(Delivery.due_at.desc())


def _is_withdrawal(rejected: Delivery) -> bool:
    """A withdrawal cancels the rest of its job's deliveries, so any that is left was to take the result back."""
    return bool(rejected.job.withdrawn_at) and not rejected.notice


def _of_senders(health: Health) -> Iterator[HealthProblem]:
    for each in health["senders"]:
        if each["silent"] and _age(each["expected_by"] or "") <= RECENT:
            title = f"{each['name']} has sent nothing for {duration(_age(each['heard_at']).total_seconds())}"
            yield _problem(
                Area.SENDERS, title, "That is far longer than its usual pauses; check its routing and the network."
            )


def _of_queue(session: Session, health: Health) -> Iterator[HealthProblem]:
    if health["longest_wait_s"] > LONG_WAIT_S:
        title = f"A live study has waited {duration(health['longest_wait_s'])}"
        yield _problem(Area.QUEUE, title, "The workers are down, or slower than the studies arrive.")
    for condition, what, advice in [
        (
            (Job.state == State.DELIVERING) & (Job.reason != ""),
            "can't be delivered yet",
            "The node keeps the results, and keeps trying.",
        ),
        (
            Job.state.in_([State.FAILED, State.UNDELIVERED]) & (Job.finished_at >= now() - RECENT),
            "failed or stayed undelivered",
            "Each job's page gives the cause.",
        ),
    ]:
        if count := session.scalar(select(func.count()).where(condition)):
            yield _problem(Area.QUEUE, f"{count} job{'s' * (count > 1)} {what}", advice)


def _of_storage(session: Session, health: Health) -> Iterator[HealthProblem]:
    disk = health["disk"]
    if disk["reserve_bytes"] < disk["free_bytes"] < 2 * disk["reserve_bytes"]:
        yield _problem(Area.DISK, "The disk is filling up", "Make room, or lower `spool.keep_images_hours`.")
    reports = select(Event.detail).where(Event.at >= now() - RECOVERY_SHOWN_FOR, Event.kind == RECOVERY)
    if sentences := session.scalars(reports.order_by(Event.at)).all():
        yield _problem(Area.DISK, "The database had lost jobs", " ".join(sentences))


def _problem(area: Area, title: str, detail: str) -> HealthProblem:
    return {"area": area, "title": title, "detail": detail}


def _sentence(clause: str) -> str:
    """A clause may begin with a host's name or a path, so only the word "it" is capitalised."""
    return (f"It{clause[2:]}" if clause.startswith(("it ", "its ")) else clause).rstrip(".") + "."


def _age(moment: str) -> timedelta:
    return now() - datetime.fromisoformat(moment)
