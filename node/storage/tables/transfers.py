"""Deliveries to destinations, and fetches from archives."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import ForeignKey, Index, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from pleura.node.storage.tables.base import Base, now
from pleura.node.storage.tables.jobs import Job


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
