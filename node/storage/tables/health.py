"""What the Health page knows of workers, peers and senders."""

from datetime import datetime
from typing import Any

from sqlalchemy.orm import Mapped, mapped_column

from pleura.node.storage.tables.base import Base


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
