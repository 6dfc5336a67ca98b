"""The studies, series and images that the node has received."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, ForeignKey, Index, false, text
from sqlalchemy.orm import Mapped, WriteOnlyMapped, mapped_column, relationship

from pleura.node.storage.tables.base import Base, now

if TYPE_CHECKING:
    from pleura.node.storage.tables.jobs import Job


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
