"""Records the data sets that a study was copied into, so that whoever erases the study learns of them."""

from collections.abc import Collection
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.storage.tables import Event

KIND, PREFIX = "downloaded", "into the data set "


def record_copy(session: Session, job_id: int, folder: Path, actor: str) -> None:
    session.add(Event(job_id=job_id, kind=KIND, detail=f"{PREFIX}{folder.resolve()}", actor=actor))


def data_sets_with(session: Session, job_ids: Collection[int]) -> list[str]:
    """Return the folders of the data sets that any of these jobs was added to."""
    copies = select(Event.detail).where(Event.job_id.in_(job_ids), Event.kind == KIND, Event.detail.startswith(PREFIX))
    return sorted({detail.removeprefix(PREFIX) for detail in session.scalars(copies)})
