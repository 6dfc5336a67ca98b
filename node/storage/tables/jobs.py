"""Jobs, and what is stored with each: corrections, thumbnails and search text."""

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, Connection, Double, ForeignKey, event, false, func, insert, select
from sqlalchemy.orm import Mapped, WriteOnlyMapped, mapped_column, relationship

from pleura.node.storage.search_text import search_text
from pleura.node.storage.tables.base import Base, now
from pleura.node.storage.tables.events import Event
from pleura.node.storage.tables.images import Series

if TYPE_CHECKING:
    from pleura.node.storage.tables.transfers import Delivery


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
