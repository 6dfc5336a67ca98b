"""The database's tables. A change to their stored form needs a migration in `../migrations/versions`.

A few attributes are named differently from their columns, which keep the names that they were released with.
"""

from pleura.node.storage.tables.base import Base, UtcDateTime, now
from pleura.node.storage.tables.events import NODE, RECOVERY, AuditForwarding, AuditMessage, Event
from pleura.node.storage.tables.health import KnownSender, Probe, Worker
from pleura.node.storage.tables.images import Instance, Series, Study
from pleura.node.storage.tables.jobs import (
    OPEN,
    UNFINISHED,
    Correction,
    ErasedJob,
    Job,
    Review,
    SearchEntry,
    State,
    StoredThumbnail,
)
from pleura.node.storage.tables.quality import QualityCounts, QualityEntry, QualityGrouping, Trial, TrialState
from pleura.node.storage.tables.transfers import UNSENT, ActiveDestination, Delivery, Fetch, Transfer, TransferState

__all__ = [
    "NODE",
    "OPEN",
    "RECOVERY",
    "UNFINISHED",
    "UNSENT",
    "ActiveDestination",
    "AuditForwarding",
    "AuditMessage",
    "Base",
    "Correction",
    "Delivery",
    "ErasedJob",
    "Event",
    "Fetch",
    "Instance",
    "Job",
    "KnownSender",
    "Probe",
    "QualityCounts",
    "QualityEntry",
    "QualityGrouping",
    "Review",
    "SearchEntry",
    "Series",
    "State",
    "StoredThumbnail",
    "Study",
    "Transfer",
    "TransferState",
    "Trial",
    "TrialState",
    "UtcDateTime",
    "Worker",
    "now",
]
