"""The database's tables. A change to their stored form needs a migration in `migrations/versions`.

A few attributes are named differently from their columns, which keep the names that they were released with.
"""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Connection,
    DateTime,
    Dialect,
    Double,
    Enum,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
    UniqueConstraint,
    event,
    false,
    func,
    insert,
    select,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, WriteOnlyMapped, mapped_column, relationship

from pleura.node.storage.search_text import search_text


def now() -> datetime:
    return datetime.now(UTC)


class State(StrEnum):
    RECEIVING = "receiving"
    QUEUED = "queued"
    ANALYSING = "analysing"
    WAITING = "waiting"
    """A worker has decided the outcome, which is held until no more images are likely."""
    DELIVERING = "delivering"
    HELD = "held"
    """A destination gets the result only once a reader has accepted it. All others have it."""
    DONE = "done"
    UNDELIVERED = "undelivered"
    """There is a result, and a destination has rejected some of it."""
    REPLACED = "replaced"
    """A newer result took this one's place before every destination had it."""
    WITHDRAWN = "withdrawn"
    """The result was taken back. Nothing changes this state, although destinations may yet have to be told."""
    PASSED_OVER = "passed_over"
    REFUSED = "refused"
    FAILED = "failed"


OPEN = (State.RECEIVING, State.QUEUED, State.ANALYSING, State.WAITING)
UNFINISHED = (*OPEN, State.DELIVERING)


class Review(StrEnum):
    """How far a reader has got with a result."""

    UNREVIEWED = "unreviewed"
    CORRECTED = "corrected"
    """A reader has corrected it, and nobody has accepted the correction."""
    ACCEPTED = "accepted"


class TransferState(StrEnum):
    """The state of a delivery or a fetch."""

    HELD = "held"
    """The delivery waits for a reader to accept the result."""
    PENDING = "pending"
    RUNNING = "running"
    DONE = "done"
    REJECTED = "rejected"
    CANCELLED = "cancelled"
    """The delivery is no longer wanted: its result was replaced or withdrawn, or the settings have changed."""


UNSENT = (TransferState.PENDING, TransferState.REJECTED)


class UtcDateTime(TypeDecorator[datetime]):
    """A time in UTC. SQLite does not store the time zone, so it is put back on reading."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        int: BigInteger().with_variant(Integer, "sqlite"),
        datetime: UtcDateTime,
        dict[str, Any]: JSON(none_as_null=True),
        list[str]: JSON,
        StrEnum: Enum(StrEnum, native_enum=False, length=32, values_callable=lambda kind: [str(one) for one in kind]),
    }

    id: Mapped[int] = mapped_column(primary_key=True, sort_order=-1)


class Study(Base):
    __tablename__ = "studies"
    # The index is partial so that SQLite won't use it to find the studies without a lease, which is nearly all.
    __table_args__ = (Index(None, "review", sqlite_where=text("review IS NOT NULL")),)

    identity: Mapped[str] = mapped_column(unique=True)
    """A digest of UID and patient, since badly anonymised studies share UIDs."""
    uid: Mapped[str] = mapped_column(index=True)
    accession: Mapped[str] = mapped_column(index=True)
    date: Mapped[str]
    description: Mapped[str]
    patient_id: Mapped[str] = mapped_column(index=True)
    patient_issuer: Mapped[str]
    patient_name: Mapped[str]
    patient_birth_date: Mapped[str]
    patient_sex: Mapped[str]
    is_deidentified: Mapped[bool | None]
    """Its first image says that the patient's identity was removed. It is None in the rows of earlier releases."""

    received_at: Mapped[datetime] = mapped_column(default=now)
    """When the study's latest image arrived."""
    complete: Mapped[bool] = mapped_column(default=False)
    """No more images are expected, as after a fetch from an archive, so the node need not wait for any."""
    changed: Mapped[bool] = mapped_column(default=False, index=True)
    """Images or a request have arrived since a worker last began on the study, so it must be queued."""
    lease: Mapped[str | None] = mapped_column("review")
    """The token of the one queue entry whose worker may now write outcomes for this study."""
    held: Mapped[bool] = mapped_column(default=False, index=True)
    """A worker has stored outcomes for the study's jobs, and they are not yet published."""
    course_changed_at: Mapped[datetime | None] = mapped_column(index=True)
    """When a result of its patient last came or went. It is None once its comparison has been checked since."""
    prior_search_at: Mapped[datetime | None] = mapped_column(index=True)
    """When the archives are next to be searched for its prior, or None."""
    models: Mapped[str] = mapped_column(default="", server_default="")
    """The versions of the worker that last took it, since a refused job has no result to name them."""


class Series(Base):
    __tablename__ = "series"

    study_id: Mapped[int] = mapped_column(ForeignKey("studies.id"), index=True)
    identity: Mapped[str] = mapped_column(unique=True)
    """A digest of the study's identity and the series UID. It names the series' folder in the spool."""
    uid: Mapped[str] = mapped_column(index=True)
    number: Mapped[str]
    description: Mapped[str]
    modality: Mapped[str]
    scanner: Mapped[str] = mapped_column(default="", server_default="")
    """The manufacturer, the model and the station's name. It is empty in the rows of earlier releases."""
    sender: Mapped[str]
    uploaded: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Its images came only by upload, and not from a scanner or an archive, so the PACS may not have them."""
    upload_id: Mapped[str | None] = mapped_column(index=True)
    """The ID that its sender gave to the latest upload with images of this series."""
    upload_was_duplicate: Mapped[bool] = mapped_column(default=False, server_default=false())
    """That upload gave the node nothing new to analyse."""
    received_at: Mapped[datetime] = mapped_column(default=now)
    idle_since: Mapped[datetime | None] = mapped_column(index=True)
    """When the series' files were last received or used. It is None once they are deleted."""
    kept_bytes: Mapped[int | None]
    """The size of its files, while they are kept past their time because a reader has reviewed its result."""
    refiled_as_id: Mapped[int | None] = mapped_column(ForeignKey("series.id"), index=True)
    """The series as which the same images came again, under another patient ID or name."""

    study: Mapped[Study] = relationship()
    instances: WriteOnlyMapped["Instance"] = relationship()

    @classmethod
    def has_files(cls) -> ColumnElement[bool]:
        """The condition for the few series that are in the spool. SQLite would use no index for IS NOT NULL."""
        return cls.idle_since.between(datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC))


class Instance(Base):
    """One file that was received for an image. A file with other bytes gets a new row, and rows are never deleted."""

    __tablename__ = "instances"

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    identity: Mapped[str]
    """A digest of UID and position, which matches for a resent image but not for two slices that share a UID."""
    uid: Mapped[str]
    number: Mapped[str | None]
    digest: Mapped[str | None]
    """The SHA-256 of the file, which is also its name. It is None once the file is deleted."""
    fingerprint: Mapped[str | None]
    """A digest of the pixels and the geometry. It is None until the file is analysed, or compared with another."""
    received_at: Mapped[datetime | None]
    """When the file was last received. Like `number`, it is None in the rows of the first release."""
    replaced_by_id: Mapped[int | None]
    """The row of the file that is used instead: the image's next file, or its earlier one if this one is unusable."""

    @classmethod
    def current(cls) -> ColumnElement[bool]:
        """The condition for the latest file of each image."""
        return cls.replaced_by_id.is_(None)

    @classmethod
    def read_by(cls, job: "Job") -> ColumnElement[bool]:
        """The condition for the files that the job's outcome was worked out from."""
        last = job.last_instance_id or 0
        return (cls.series_id == job.series_id) & (cls.id <= last) & (cls.current() | (cls.replaced_by_id > last))


class Job(Base):
    """The node's work on one series. Images join the job until its result is published; later ones open a new job."""

    __tablename__ = "jobs"

    series_id: Mapped[int] = mapped_column(ForeignKey("series.id"), index=True)
    state: Mapped[State] = mapped_column(default=State.RECEIVING, index=True)
    reason: Mapped[str] = mapped_column(default="")
    instance_count: Mapped[int] = mapped_column(default=0)
    revision: Mapped[int] = mapped_column(default=0)
    requested: Mapped[bool] = mapped_column(default=False)
    """A user asked for this series to be analysed, so it is preferred to the study's other series."""
    fetched: Mapped[bool] = mapped_column(default=False)
    """Its images were fetched from an archive: it queues behind live work and raises no alert."""
    is_only_a_prior: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The node fetched its images to compare another study with. Nobody has asked for its result, so none is sent."""
    crashes: Mapped[int] = mapped_column(default=0)
    created_at: Mapped[datetime] = mapped_column(default=now)
    published_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    next_state: Mapped[State | None] = mapped_column("verdict")
    """The worker's outcome: the state that a waiting job takes when it is published."""
    key: Mapped[str | None]
    """A digest of the series, its files, the model versions and the revision. Result UIDs derive from it."""
    last_instance_id: Mapped[int | None]
    awaits_more: Mapped[bool] = mapped_column(default=False)
    """The series lacks slices, ends inside the lungs or has a drawback, so the job waits longer for more images."""
    awaits_corrections: Mapped[bool] = mapped_column(default=False, server_default=false())
    """Some images were corrected and others have not come again, so the job waits longer for those."""
    whole: Mapped[bool] = mapped_column(default=False)
    """The result covers both lungs."""
    sources: Mapped[str | None]
    """A digest of the UIDs of the images that were measured."""
    result: Mapped[dict[str, Any] | None]
    """The content of result.json."""
    folder: Mapped[str | None]
    """The name of the spool folder that holds the job's result files. It is None once that is deleted."""
    replaces_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    replaced_by_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    restates_id: Mapped[int | None]
    """If only its comparison is new: the job in which its outlines were last accepted, or else first published."""
    measured_again: Mapped[dict[str, Any] | None]
    """The findings of later weights on its images, for comparisons only. None stands for weights that gave none."""
    alerts: Mapped[list[dict[str, Any]] | None] = mapped_column(JSON(none_as_null=True))
    """The `Alert`s that its published result raises. It is None in the rows of releases that had no rules."""
    accepted_at: Mapped[datetime | None]
    accepted_by: Mapped[str | None]
    """The name of the reader who accepted the result. It is None if the node has no users, so that nobody signed in."""
    withdrawn_at: Mapped[datetime | None]
    withdrawal_reason: Mapped[str | None]
    correction_id: Mapped[int | None]
    """The `Correction` whose outlines it measures. It is None if the networks draw them."""
    discards_correction_id: Mapped[int | None]
    """The correction that a user has agreed to give up for this job's result. No job overrides any other."""
    outline_checksums: Mapped[dict[str, Any] | None]
    """A checksum of each segment in the result's SEG, by name, which tells whether a reader has changed it."""

    series: Mapped[Series] = relationship()
    deliveries: Mapped[list["Delivery"]] = relationship(back_populates="job", order_by="Delivery.id")
    events: WriteOnlyMapped["Event"] = relationship(order_by="Event.id")

    @property
    def name(self) -> str:
        """The name of the folder in which a folder destination gets its result."""
        return f"{self.id}-{(self.key or '')[:8]}"

    @property
    def review(self) -> Review:
        return Review.ACCEPTED if self.accepted_at else Review.CORRECTED if self.correction_id else Review.UNREVIEWED

    def record(self, kind: str, detail: str = "", actor: str | None = None) -> None:
        self.events.add(Event(kind=kind, detail=detail, actor=actor))


class Correction(Base):
    """A reader's outlines for one series. They are kept here and not in the spool, so they outlast its images."""

    __tablename__ = "corrections"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    """The job that it opened. Later jobs that measure it again name it in `Job.correction_id` too."""
    corrected_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    """The job whose result it corrects."""
    original_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    """The job with the networks' own result, from before any reader corrected it."""
    author: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=now)
    segments: Mapped[list[str]]
    """The names of the segments that the reader's label map speaks for. The others stay as they were."""
    reasons: Mapped[dict[str, Any]]
    """Why the reader rejected a segment, by its name."""
    seg_digest: Mapped[str | None]
    """The SHA-256 of the SEG that it came in. It is None if it was made in the dashboard."""
    outlines: Mapped[bytes] = mapped_column(deferred=True)
    """Stored `Outlines`: the label map as the reader gave it, on the grid of the series."""


class ErasedJob(Base):
    """The number of an erased job and, until they have been swept for the last time, the names of its folders."""

    __tablename__ = "erased_jobs"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    series: Mapped[str | None]
    """The name of its series' folder in the spool."""
    delivered_as: Mapped[str | None]
    """The name of its result in the default folder."""
    study_digest: Mapped[str | None] = mapped_column(index=True)
    """A digest of its study's UID, if a user erased it. It stays, so that the node never fetches that as a prior."""
    sweeps: Mapped[int]
    due_at: Mapped[datetime | None] = mapped_column(default=now, index=True)
    """When the next sweep is due. It is None after the last."""


@event.listens_for(Job, "before_insert")
def _skip_erased_numbers(_: Any, connection: Connection, job: Job) -> None:
    """SQLite would give out the highest numbers again, and old links and notices would then lead to another patient."""
    if last_erased := connection.scalar(select(func.max(ErasedJob.id))):
        job.id = select(func.coalesce(func.max(Job.id), last_erased) + 1).where(Job.id > last_erased).scalar_subquery()


class StoredThumbnail(Base):
    """A `Thumbnail` of a job's result. It stays as long as the findings do, and so outlasts the images."""

    __tablename__ = "thumbnails"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    below_apex_mm: Mapped[int | None]
    abnormal_ml: Mapped[float] = mapped_column(Double)
    jpeg: Mapped[bytes]


class SearchEntry(Base):
    """The search index, with one row for each job. The rows are narrow, so a search reads them all in milliseconds."""

    __tablename__ = "catalogue"

    id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), primary_key=True, autoincrement=False)
    words: Mapped[str]
    study_date: Mapped[str]
    fluid: Mapped[int] = mapped_column(default=0)
    """The `findings.sizes.fluid_rank` of its result, once that is published."""


@event.listens_for(Job, "after_insert")
def _add_search_entry(_: Any, connection: Connection, job: Job) -> None:
    study = job.series.study
    words = search_text(study.patient_name, [study.accession, study.patient_id, *job.series.description.split()])
    connection.execute(insert(SearchEntry).values(id=job.id, words=words, study_date=study.date))


class QualityGrouping(Base):
    """The columns by which the Quality page groups studies."""

    __abstract__ = True

    month: Mapped[str]
    """As YYYY-MM."""
    scanner: Mapped[str]
    models: Mapped[str]
    """The versions, sorted and with spaces between them."""
    is_live: Mapped[bool]


class QualityEntry(QualityGrouping):
    """What one study adds to the `QualityCounts`. A volume is the fluid's, and None for a side that is not assessed."""

    __tablename__ = "quality_entries"

    id: Mapped[int] = mapped_column(ForeignKey("studies.id"), primary_key=True, autoincrement=False)
    job_id: Mapped[int | None] = mapped_column(index=True)
    """The job in which the networks drew the study's result. It is None if the study was refused."""
    review: Mapped[Review]
    """Here a correction counts as corrected even once it is accepted."""
    right_ml: Mapped[float | None] = mapped_column(Double)
    left_ml: Mapped[float | None] = mapped_column(Double)
    reader_right_ml: Mapped[float | None] = mapped_column(Double)
    reader_left_ml: Mapped[float | None] = mapped_column(Double)


class QualityCounts(QualityGrouping):
    """The sums over the entries of one group. `node.quality.schema` says what each is."""

    __tablename__ = "quality_counts"
    __table_args__ = (UniqueConstraint("month", "scanner", "models", "is_live"),)

    studies: Mapped[int]
    refused: Mapped[int]
    with_fluid: Mapped[int]
    not_assessed: Mapped[int]
    accepted: Mapped[int]
    corrected: Mapped[int]
    corrected_sides: Mapped[int]
    error_ml: Mapped[float] = mapped_column(Double)
    absolute_error_ml: Mapped[float] = mapped_column(Double)


class TrialState(StrEnum):
    RUNNING = "running"
    DONE = "done"
    REFUSED = "refused"
    """With the candidate's outlines, the node would have refused the series."""
    FAILED = "failed"


class Trial(Base):
    """One run of candidate weights on the images of a job. Its volumes are as in `QualityEntry`."""

    __tablename__ = "trials"
    __table_args__ = (UniqueConstraint("job_id", "models"),)

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"))
    models: Mapped[str]
    state: Mapped[TrialState] = mapped_column(default=TrialState.RUNNING)
    started_at: Mapped[datetime] = mapped_column(default=now)
    error: Mapped[str] = mapped_column(default="")
    is_seen: Mapped[bool] = mapped_column(default=False)
    """One of the versions in which the candidate differs from the job's weights was trained on the patient."""
    right_ml: Mapped[float | None] = mapped_column(Double)
    left_ml: Mapped[float | None] = mapped_column(Double)


class Transfer(Base):
    """The columns that deliveries and fetches share. Both are retried with back-off after a temporary failure."""

    __abstract__ = True

    state: Mapped[TransferState] = mapped_column("progress", default=TransferState.PENDING)
    attempts: Mapped[int] = mapped_column(default=0)
    due_at: Mapped[datetime] = mapped_column(default=now)
    error: Mapped[str] = mapped_column(default="")
    finished_at: Mapped[datetime | None]


class Delivery(Transfer):
    """One object, one message for a reporting system, or one notice for a webhook, to one destination."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "progress", "destination", "due_at"),)

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id"), index=True)
    destination: Mapped[str]
    item: Mapped[str]
    notice: Mapped[dict[str, Any] | None]
    """The JSON body for a webhook, recorded at the time of the event. It is None for any other delivery."""
    may_have_arrived: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is set before each attempt, and set back only if that attempt certainly left nothing at the destination."""
    is_backlog: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It was queued by `pleura jobs send`, and goes after the destination's live work."""
    as_plain_sr: Mapped[bool] = mapped_column(default=False, server_default=false())
    """It is the report, and was last sent as a Comprehensive SR, whatever class the result names."""
    is_stored: Mapped[bool] = mapped_column(default=False, server_default=false())
    """The destination has stored it, and is yet to commit it."""
    transaction_root: Mapped[str | None] = mapped_column(index=True)
    """The random UID with which the Transaction UID of each request for its commitment begins."""

    job: Mapped[Job] = relationship(back_populates="deliveries")


class ActiveDestination(Base):
    """A destination in the settings that `pleura serve` last started with. A command's own settings may differ."""

    __tablename__ = "active_destinations"

    name: Mapped[str] = mapped_column(unique=True)
    objects: Mapped[list[str]]
    """The files of a result that it takes. A webhook takes none."""
    events: Mapped[list[str]]
    """The notices that it takes, if it is a webhook."""
    wait_for_acceptance: Mapped[bool] = mapped_column(default=False, server_default=false())
    take_back: Mapped[str | None]
    """The item that takes a replaced or withdrawn result's objects back from it, if it has opted in."""


class Fetch(Transfer):
    """One study to retrieve from an archive."""

    __tablename__ = "fetches"
    __table_args__ = (Index(None, "progress", "due_at"), Index(None, "finished_at", "progress"))

    archive: Mapped[str]
    study_uid: Mapped[str] = mapped_column(index=True)
    failures: Mapped[int] = mapped_column(default=0, server_default="0")
    """How many attempts failed although the archive and the node were both working."""
    is_prior: Mapped[bool] = mapped_column(default=False, server_default=false())
    """A new study is to be compared with it, so it goes before the studies that were submitted."""
    for_job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    """The job whose prior it is, if no user asked for it. It is erased with that job."""


NODE = "pleura"
"""The actor of what the node does by itself."""
RECOVERY = "recovered"
"""The kind of the events that tell of stored data that was lost, and what the node did about it."""


class Event(Base):
    """One entry in a job's timeline. The events that have an actor form the audit trail."""

    __tablename__ = "events"

    at: Mapped[datetime] = mapped_column(default=now, index=True)
    job_id: Mapped[int | None] = mapped_column(ForeignKey("jobs.id"), index=True)
    kind: Mapped[str]
    detail: Mapped[str] = mapped_column(default="")
    actor: Mapped[str | None]


class AuditForwarding(Base):
    """How far the audit trail has been forwarded. There is one row while the node has a syslog server, or else none."""

    __tablename__ = "audit_forwarding"

    source: Mapped[str]
    """The node's name in the messages."""
    last_event_id: Mapped[int]
    """The entries up to this one have their messages."""
    error: Mapped[str] = mapped_column(default="")
    sent_at: Mapped[datetime | None]


class AuditMessage(Base):
    """A DICOM audit message that the syslog server has yet to take."""

    __tablename__ = "audit_messages"

    at: Mapped[datetime]
    xml: Mapped[str]


class Worker(Base):
    """A worker process with its latest heartbeat, or the record of one that could not start."""

    __tablename__ = "workers"

    name: Mapped[str] = mapped_column(unique=True)
    pid: Mapped[int]
    embedded: Mapped[bool]
    """The worker was started by `pleura serve`, and ends when that does."""
    device: Mapped[str]
    models: Mapped[dict[str, Any]]
    seen_at: Mapped[datetime]
    """The time of the latest heartbeat, by the database's clock, since machines disagree about the time."""
    ended: Mapped[str | None]
    """Why the worker ended, as a clause such as "it hung". It is None while the worker runs."""
    host: Mapped[str] = mapped_column(default="")
    device_setting: Mapped[str] = mapped_column(default="")
    """The value of `workers.device`, or empty. `device` is the one that the worker came to use."""
    warning: Mapped[str] = mapped_column(default="")
    started_at: Mapped[datetime | None]
    is_replacement: Mapped[bool] = mapped_column(default=False)
    """It has taken the place of a dead worker, whose row was then deleted."""
    retired: Mapped[bool] = mapped_column(default=False)
    """It was stopped on purpose."""


class Probe(Base):
    """The outcome of the latest check of a destination or an archive."""

    __tablename__ = "probes"

    subject: Mapped[str] = mapped_column(unique=True)
    """Such as "destination pacs"."""
    checked_at: Mapped[datetime]
    error: Mapped[str]
    failing_since: Mapped[datetime | None]


class KnownSender(Base):
    """An AE title or a user that has sent images unasked."""

    __tablename__ = "senders"

    name: Mapped[str] = mapped_column(unique=True)
    address: Mapped[str]
    heard_at: Mapped[datetime]
    longest_pauses_s: Mapped[dict[str, Any]]
    """For each recent day on which it sent (YYYY-MM-DD, in UTC), the longest pause that ended on that day."""
