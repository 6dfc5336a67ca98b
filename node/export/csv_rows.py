"""Writes jobs and their findings as CSV, with one row for each job."""

import csv
from collections.abc import Iterator, Sequence
from datetime import datetime
from io import StringIO
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Select, Text, case, cast, select

from pleura.node.export.summaries import local_time
from pleura.node.findings.columns import NODE_COLUMNS, RESULT_COLUMNS, SERIES_COLUMNS, STUDY_COLUMNS
from pleura.node.search import queries
from pleura.node.search.course import Courses
from pleura.node.spreadsheet import as_cell, as_text
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Job, Series, Study

BATCH = 500
FROM_HEADERS = {
    **{column: getattr(Study, name) for column, name in STUDY_COLUMNS.items()},
    **{column: getattr(Series, name) for column, name in SERIES_COLUMNS.items()},
    "reason": Job.reason,
}
OF_RESULT = RESULT_COLUMNS | NODE_COLUMNS
OF_JOB = ("job", "state", "replaced_by", "images", "received_at")


def as_csv(database: Database, found: Select[int]) -> Iterator[str]:
    """Yield the CSV in batches, newest job first, so that neither memory nor a transaction grows with the export."""
    yield "\N{BYTE ORDER MARK}" + ",".join([*OF_JOB, *FROM_HEADERS, *OF_RESULT]) + "\r\n"
    before = None
    while True:
        writer = csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        with database.read() as session:
            if not (ids := session.scalars(queries.newest(found, BATCH, before)).all()):
                return
            rows = session.connection().execute(_rows(ids)).all()
            courses = Courses(session, (row.patient_id for row in rows))
        writer.writerows(_cells(courses, *row) for row in rows)
        before = ids[-1]
        yield text.getvalue()


def _rows(ids: Sequence[int]) -> Select[*tuple[Any, ...]]:
    """Select the jobs' columns. The result is cast to text, which pydantic parses faster than the driver does."""
    result = case((Job.published_at.is_not(None), cast(Job.result, Text)))
    own = (Job.id, Job.state, Job.replaced_by_id, Job.instance_count, Job.created_at, result)
    rows = select(*own, *FROM_HEADERS.values()).join_from(Job, Series).join(Study)
    return rows.where(Job.id.in_(ids)).order_by(Job.id.desc())


def _cells(
    courses: Courses,
    job: int,
    state: str,
    replaced_by: int | None,
    images: int,
    created_at: datetime,
    result: str | None,
    *texts: str,
) -> list[Any]:
    document = courses.present(job, from_json(result)) if result else None
    findings = [as_cell(cell(document)) if document else "" for cell in OF_RESULT.values()]
    return [job, state, replaced_by, images, local_time(created_at), *map(as_text, texts), *findings]
