"""Jobs on a terminal. Every cell is `Text`, so that nothing from a header is read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from pleura.cli.findings_table import findings_table

if TYPE_CHECKING:
    from pleura.node.export.summaries import JobDetails, JobSummary

Row = Mapping[str, Any]
STYLES = {
    "done": "green",
    "refused": "yellow",
    "withdrawn": "yellow",
    "passed_over": "dim",
    "replaced": "dim",
    "failed": "red",
    "undelivered": "red",
}


def show(renderable: RenderableType) -> None:
    """Into a pipe each row stays on one line, so that grep finds it."""
    console = Console()
    (console if console.is_terminal else Console(width=1000)).print(renderable)


def table(rows: Sequence[Row], without: Iterable[str] = ()) -> Table:
    names = [name for name in rows[0] if name not in without]
    columns = [Column(name.replace("_", " ").capitalize(), overflow="fold") for name in names]
    result = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in rows:
        result.add_row(*(_cell(name, row[name]) for name in names))
    return result


def job_list(jobs: Sequence[JobSummary]) -> Table:
    from pleura.node.export import wording

    return table(
        [
            {
                "job": job["id"],
                "received": job["created_at"][:16].replace("T", " "),
                "patient": f"{wording.patient(job)} {job['patient_id']}".strip(),
                "accession": job["accession"],
                "series": wording.series(job),
                "state": job["state"],
                "review": job["review"],
                "outcome": wording.outcome(job),
            }
            for job in jobs
        ]
    )


def job_page(job: JobDetails) -> Group:
    from pleura.node.export import wording

    facts = {
        "Job": job["id"],
        "State": job["state"],
        "Reason": job["reason"],
        "Review": job["review"] and " by ".join(filter(None, [job["review"], job["accepted_by"]])),
        "Replaces job": job["replaces"],
        "Replaced by job": job["replaced_by"],
        "Alerts": " ".join(f"[{each['rule']}] {each['text']}" for each in job["alerts"]),
        "Comparison": job["comparison_note"],
        "Patient": f"{wording.patient(job)} {job['patient_id']}".strip(),
        "Accession": job["accession"],
        "Study": f"{job['study_date']} {job['study_uid']}".strip(),
        "Series": f"{wording.series(job)} {job['series_uid']}".strip(),
        "Images": f"{job['images']} from {job['sender']}",
    }
    head = Table.grid(Column(style="bold"), Column(overflow="fold"), padding=(0, 2))
    for name, value in facts.items():
        if value:
            head.add_row(name, _cell(name.lower(), value))
    parts: list[RenderableType] = [head]
    if job["result"]:
        parts += ["", findings_table(job["result"])]
    for rows in (job["deliveries"], job["timeline"]):
        if rows:
            parts += ["", table(rows, without=["job"])]
    return Group(*parts)


def _cell(name: str, value: object) -> Text:
    return Text("" if value is None else str(value), STYLES.get(str(value), "") if name == "state" else "")
