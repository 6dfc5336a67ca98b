"""The timelines of jobs, and the audit trail with its forwarding to syslog."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from pleura.node.storage.tables.base import Base, now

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
