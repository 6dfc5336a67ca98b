"""The counts behind the Quality page, and the trials of candidate weights."""

from datetime import datetime
from enum import StrEnum

from sqlalchemy import Double, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from pleura.node.storage.tables.base import Base, now
from pleura.node.storage.tables.jobs import Review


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
