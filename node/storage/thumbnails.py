"""Stores and reads the small pictures that are kept with a job's result."""

from collections.abc import Iterable

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from pleura.node.results.thumbnails import Thumbnail
from pleura.node.storage.tables import StoredThumbnail


def replace_thumbnails(session: Session, job_id: int, thumbnails: Iterable[Thumbnail]) -> None:
    session.execute(delete(StoredThumbnail).filter_by(job_id=job_id))
    session.add_all(StoredThumbnail(job_id=job_id, **vars(each)) for each in thumbnails)


def thumbnails_of(session: Session, job_id: int) -> list[Thumbnail]:
    rows = session.scalars(select(StoredThumbnail).filter_by(job_id=job_id).order_by(StoredThumbnail.id))
    return [Thumbnail(row.below_apex_mm, row.abnormal_ml, row.jpeg) for row in rows]
