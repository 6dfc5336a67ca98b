"""Finding a job among 100,000, on the dashboard and on the command line."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from statistics import median

from sqlalchemy import insert, select

from bench.command import quick_command_row
from bench.node import NodeProcess, serving
from bench.processes import wait_until
from bench.rows import Row
from bench.session import Session, check, seconds
from pleura.node.storage.database import Database
from pleura.node.storage.search_text import search_text
from pleura.node.storage.tables import Job, SearchEntry, Series, Study


def run(session: Session) -> Iterator[Row]:
    count = 200 if session.rehearsal else 100_000
    with session.scratch() as folder, serving(folder) as node:
        node.send(session.series(40, 8))
        wait_until(node.jobs_done, poll_s=0.2)
        with closing(node.database) as database:
            multiply_first_job(database, count)
        pages: dict[str, tuple[dict[str, object], str]] = {
            "first page": ({}, _accession(count)),
            "last page": ({"before": 10}, _accession(2)),
            "search for the oldest": ({"search": _accession(2)}, _accession(2)),
            "search that finds nothing": ({"search": "nobody"}, ""),
        }
        for name, (fields, expected) in pages.items():
            time_s = median(seconds(partial(_open_page, node, fields, expected)) for _ in range(5))
            yield Row(f"Dashboard, {count:,} jobs: {name}", 1000 * time_s, "ms")
        yield quick_command_row(f"`pleura jobs list`, {count:,} jobs", "jobs", "list", "--data-dir", node.data_dir)


def multiply_first_job(database: Database, count: int) -> None:
    """Copies of a real finished job, each of another patient, whose images have long been deleted."""
    with database.write() as session:
        for table in (Study, Series, Job, SearchEntry):
            first = session.execute(select(table.__table__)).mappings().one()
            rows = [{**first, "id": number, **_own_values(number)[table]} for number in range(2, count + 1)]
            session.connection().execute(insert(table), rows)


def _own_values(number: int) -> dict[type, dict[str, object]]:
    uid, accession, patient = f"2.25.{number}", _accession(number), f"P{number:08}"
    name = f"Patient^{patient}"
    return {
        Study: {"identity": uid, "uid": uid, "accession": accession, "patient_id": patient, "patient_name": name},
        Series: {"study_id": number, "identity": uid, "uid": f"{uid}.1", "idle_since": None},
        Job: {"series_id": number, "folder": None},
        SearchEntry: {"words": search_text(name, [accession, patient, "Chest"])},
    }


def _accession(number: int) -> str:
    return f"A{number:09}"


def _open_page(node: NodeProcess, fields: dict[str, object], expected: str) -> None:
    page = node.request("POST", "/", data=fields or {"search": ""}).text
    check(expected in page.replace(f'value="{expected}"', ""), "the page lacks the job")
