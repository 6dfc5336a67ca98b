"""Deletes studies with every row that depends on them. It follows the foreign keys, so it misses no table."""

from collections.abc import Collection

from sqlalchemy import Select, delete, select, update
from sqlalchemy.orm import Session

from pleura.node.storage.quality import uncount
from pleura.node.storage.tables import Base, Event, Fetch, Job, Series, Study

ROWS_AT_ONCE = 5000


def delete_studies(session: Session, study_ids: Collection[int]) -> None:
    """Delete the studies, their series and jobs, and what refers to those. Other studies only lose their references."""
    uncount(session, study_ids)
    series = select(Series.id).where(Series.study_id.in_(study_ids))
    jobs = select(Job.id).where(Job.series_id.in_(series))
    uids = _own_uids(session, study_ids)
    deleted: dict[str, Collection[int] | Select[int]] = {
        Study.__tablename__: study_ids,
        Series.__tablename__: series,
        Job.__tablename__: jobs,
    }
    connection = session.connection()
    for table in reversed(Base.metadata.sorted_tables):
        for key in table.foreign_keys:
            if (ids := deleted.get(key.column.table.name)) is None:
                continue
            if table.name not in deleted:
                connection.execute(delete(table).where(key.parent.in_(ids)))
            elif key.parent.nullable:
                connection.execute(update(table).where(key.parent.in_(ids)).values({key.parent: None}))
    for model in (Job, Series, Study):
        connection.execute(delete(model).where(model.id.in_(deleted[model.__tablename__])))
    connection.execute(delete(Fetch).where(Fetch.study_uid.in_(uids)))
    _delete_events_that_name(session, uids)
    session.expunge_all()


def study_uids(session: Session, study_ids: Collection[int]) -> set[str]:
    """Return the UIDs of the studies, and of the priors that the node has asked an archive for on their behalf."""
    priors = select(Fetch.study_uid).join(Job).join(Series).where(Series.study_id.in_(study_ids))
    return {*session.scalars(select(Study.uid).where(Study.id.in_(study_ids))), *session.scalars(priors)}


def _own_uids(session: Session, study_ids: Collection[int]) -> set[str]:
    """Return the UIDs of the studies and of their results' objects, except those that another study has too."""
    uids = study_uids(session, study_ids)
    uids -= set(session.scalars(select(Study.uid).where(Study.uid.in_(uids), Study.id.not_in(study_ids))))
    results = session.scalars(select(Job.result).join(Series).where(Series.study_id.in_(study_ids)))
    return uids | {each["sop_instance_uid"] for result in results if result for each in result["objects"].values()}


def _delete_events_that_name(session: Session, uids: set[str]) -> None:
    """An event that belongs to no job, such as a request for a study, has the UID as a word of its text."""
    events = select(Event.id, Event.detail).where(Event.job_id.is_(None), Event.detail.contains("."))
    rows = session.execute(events.execution_options(yield_per=ROWS_AT_ONCE))
    for number in [number for number, detail in rows if not uids.isdisjoint(detail.split())]:
        session.connection().execute(delete(Event).filter_by(id=number))
