"""Writes jobs and their findings as CSV, with one row for each job."""

import csv
from collections.abc import Iterator
from datetime import datetime
from io import StringIO
from typing import Any

from pydantic_core import from_json
from sqlalchemy import Select, Text, bindparam, case, cast, exists, select
from sqlalchemy.orm import aliased

from pleura.node.export.summaries import local_time
from pleura.node.findings.columns import NODE_COLUMNS, RESULT_COLUMNS, SERIES_COLUMNS, STUDY_COLUMNS
from pleura.node.search import queries
from pleura.node.search.course import Courses
from pleura.node.spreadsheet import as_text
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
_FREE_TEXT = [at for at, name in enumerate(OF_RESULT) if name == "warnings" or name.endswith("_model")]
"""The places of the result's cells that a spreadsheet might alter. The others are numbers or pleura's own words."""


def as_csv(database: Database, found: Select[int]) -> Iterator[str]:
    """Yield the CSV in batches, newest job first, so that neither memory nor a transaction grows with the export."""
    yield "\N{BYTE ORDER MARK}" + ",".join([*OF_JOB, *FROM_HEADERS, *OF_RESULT]) + "\r\n"
    query, before = _rows(), None
    while True:
        writer = csv.writer(text := StringIO(), quoting=csv.QUOTE_NONNUMERIC)
        with database.read() as session:
            if not (ids := session.scalars(queries.newest(found, BATCH, before)).all()):
                return
            rows = session.connection().execute(query, {"ids": ids}).all()
            courses = Courses(session, {row[0] for row in rows} - {None})
        writer.writerows(_cells(courses, *row) for row in rows)
        before = ids[-1]
        yield text.getvalue()


def _rows() -> Select[*tuple[Any, ...]]:
    """Select the arguments of `_cells`. The result is cast to text, which pydantic parses faster than the driver.

    Comparing costs more than all the rest, and is needed only if the patient has another study, or had one.
    """
    other, is_published = aliased(Study), Job.published_at.is_not(None)
    has_other = exists().where(other.patient_id == Study.patient_id, other.id != Study.id)
    had_other = Job.result["prior_study_date"].as_string().is_not(None)
    to_compare = case((is_published & (has_other | had_other), Study.patient_id))
    result = case((is_published, cast(Job.result, Text)))
    own = (Job.id, Job.state, Job.replaced_by_id, Job.instance_count, Job.created_at)
    rows = select(to_compare, result, *own, *FROM_HEADERS.values()).join_from(Job, Series).join(Study)
    return rows.where(Job.id.in_(bindparam("ids", expanding=True))).order_by(Job.id.desc())


def _cells(
    courses: Courses,
    patient_to_compare: str | None,
    result: str | None,
    job: int,
    state: str,
    replaced_by: int | None,
    images: int,
    created_at: datetime,
    *texts: str,
) -> list[Any]:
    findings: list[Any] = [None] * len(OF_RESULT)
    if result:
        document = courses.present(job, from_json(result)) if patient_to_compare else from_json(result)
        findings = [cell(document) for cell in OF_RESULT.values()]
        for at in _FREE_TEXT:
            findings[at] = as_text(findings[at])
    return [job, state, replaced_by, images, local_time(created_at), *map(as_text, texts), *findings]
