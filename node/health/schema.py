"""The form of the health report. These types are also the API's schema and documentation."""

from enum import StrEnum

from typing_extensions import TypedDict

from pleura.node.export.summaries import documented


class Area(StrEnum):
    """The part of the node that a problem lies in."""

    NODE = "node"
    DESTINATIONS = "destinations"
    WORKERS = "workers"
    QUEUE = "queue"
    ARCHIVES = "archives"
    SENDERS = "senders"
    DISK = "disk"
    AUDIT = "audit"


@documented
class HealthProblem(TypedDict):
    """Something that an administrator should look at."""

    area: Area
    title: str
    """A few words that name it."""
    detail: str
    """Its cause, or what to do."""


@documented
class WorkerHealth(TypedDict):
    """A worker with a recent heartbeat."""

    name: str
    host: str
    device: str
    models: dict[str, str]
    """The version of the weights for each model."""
    warning: str
    """Why it uses the CPU although its machine has a GPU, or empty."""


@documented
class WorkerDown(TypedDict):
    """A worker that has died or can't start, and that no other has replaced."""

    host: str
    device: str
    cause: str
    seen_at: str
    """When it was last alive, or last failed to start."""


@documented
class RejectedDelivery(TypedDict):
    """An object or a notice that a destination has rejected permanently."""

    job: int
    item: str
    error: str


@documented
class DestinationHealth(TypedDict):
    """The deliveries to one destination."""

    name: str
    kind: str
    pending: int
    """How many objects and notices are yet to be sent."""
    rejected: int
    """How many the destination has rejected permanently."""
    rejections: list[RejectedDelivery]
    """The latest five of these. A retry of the job sends them again."""
    error: str
    """Why a pending delivery could not be sent or the latest check failed, or empty."""
    checked_at: str | None
    failing_since: str | None
    """Since when every check has failed."""
    last_delivery_at: str | None


@documented
class PeerHealth(TypedDict):
    """The latest check of an archive or a destination."""

    name: str
    kind: str
    error: str
    checked_at: str | None
    failing_since: str | None


@documented
class SyslogHealth(PeerHealth):
    """The forwarding of the audit trail."""

    pending: int
    """How many audit messages are yet to be sent."""
    last_sent_at: str | None


@documented
class SenderHealth(TypedDict):
    """An AE title or a user that has sent images in the last 90 days."""

    name: str
    address: str
    heard_at: str
    expected_by: str | None
    """When its next image is due at the latest, going by its pauses so far. It is null for an irregular sender."""
    silent: bool
    """That time has passed."""


@documented
class DiskHealth(TypedDict):
    """The file system of the spool."""

    free_bytes: int
    total_bytes: int
    reserve_bytes: int
    """The node rejects images when fewer bytes than this are free."""


@documented
class Health(TypedDict):
    """What is wrong, and the state of the queue, the workers, the disk and the peers."""

    problems: list[HealthProblem]
    """It is empty when all is well."""
    troubles: list[str]
    """Why the node can't take work now, as `/healthz` gives it."""
    jobs: dict[str, int]
    """How many jobs are in each state."""
    fetches: int
    """How many submitted studies have not yet been retrieved from their archive."""
    longest_wait_s: float
    """How long the oldest live job has been waiting for its outcome. A live job is one that was not fetched."""
    usual_time_s: float | None
    """The median `took_s` of the latest 100 live jobs that are done."""
    last_job_at: str | None
    workers: list[WorkerHealth]
    workers_down: list[WorkerDown]
    disk: DiskHealth
    destinations: list[DestinationHealth]
    archives: list[PeerHealth]
    senders: list[SenderHealth]
    syslog: SyslogHealth | None
    """It is null if the node has no syslog server."""
