"""`pleura jobs`: find, inspect, export and retry the node's jobs, send their results, and submit old studies."""

from __future__ import annotations

import json
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from pleura.cli.days import check_period, parse_day
from pleura.cli.erase import erase
from pleura.cli.job_tables import job_list, job_page, show, table
from pleura.cli.options import WRONG_USAGE, Config, DataDir, configured, fail, user_name
from pleura.cli.terminal import REFUSED

if TYPE_CHECKING:
    from sqlalchemy.orm import Session

    from pleura.node.search.queries import Filters
    from pleura.node.storage.database import Database

app = typer.Typer(help="Find, inspect and retry the node's jobs.", no_args_is_help=True)

JobId = Annotated[int, typer.Argument(metavar="JOB", min=1, max=2**62)]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, max=10**9, help="Show at most this many rows.")]
Day = Annotated[date | None, typer.Option(parser=parse_day, metavar="YYYY-MM-DD", help="A study date.")]
AuditDay = Annotated[date | None, typer.Option(parser=parse_day, metavar="YYYY-MM-DD", help="An entry's day.")]
SEARCH_HELP = "An accession number, a patient's ID or name, a UID, or a job's number."
Search = Annotated[str, typer.Argument(help=SEARCH_HELP)]
States = Annotated[list[str] | None, typer.Option(help="Only jobs in this state. May be repeated.")]
Fluid = Annotated[
    Literal["small", "moderate", "large"] | None, typer.Option(help="Only results with at least this much fluid.")
]
Reviewed = Annotated[
    Literal["unreviewed", "corrected", "accepted"] | None, typer.Option(help="Only current results with this review.")
]
Replaced = Annotated[bool, typer.Option("--replaced", help="Keep replaced and withdrawn results in a cohort.")]


@app.command("list")
def list_jobs(
    search: Search = "",
    state: States = None,
    since: Day = None,
    until: Day = None,
    fluid: Fluid = None,
    review: Reviewed = None,
    replaced: Replaced = False,
    limit: Limit = 50,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """List jobs, newest first."""
    from pleura.node.export import summaries
    from pleura.node.jobs import actions
    from pleura.node.search import queries

    filters = _filters(state, since, until, fluid, review, replaced)
    with _session(config, data_dir) as session:
        jobs = queries.find_jobs(session, search, filters, limit)
        actions.record_listing(session, [job.id for job in jobs], user_name())
        rows = summaries.job_summaries(session, jobs)
    _print(rows, as_json, job_list)


@app.command()
def export(
    search: Search = "",
    state: States = None,
    since: Day = None,
    until: Day = None,
    fluid: Fluid = None,
    review: Reviewed = None,
    replaced: Replaced = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Print jobs and their findings as CSV."""
    from pleura.node.jobs import actions

    filters = _filters(state, since, until, fluid, review, replaced)
    with _database(config, data_dir) as database:
        batches = actions.export_csv(database, search, filters, user_name())
        sys.stdout.buffer.writelines(batch.encode() for batch in batches)


@app.command("show")
def show_job(job_id: JobId, as_json: Json = False, config: Config = None, data_dir: DataDir = None) -> None:
    """Show one job's findings, deliveries and timeline."""
    from pleura.node.export import summaries
    from pleura.node.jobs import actions

    with _session(config, data_dir) as session:
        job = actions.get_job(session, job_id)
        details = summaries.job_details(session, job)
        job.record("viewed", actor=user_name())
    _print(details, as_json, job_page)


@app.command()
def retry(
    job_id: JobId,
    again: Annotated[bool, typer.Option("--again", help="Analyse its series anew, replacing any result.")] = False,
    discard_correction: Annotated[
        bool, typer.Option("--discard-correction", help="With --again: let the networks draw over a reader's outlines.")
    ] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Try again what failed: the analysis, or the deliveries."""
    from pleura.node.jobs import actions
    from pleura.node.storage.tables import UNFINISHED, UNSENT

    if discard_correction and not again:
        fail("--discard-correction goes with --again.", WRONG_USAGE)
    with _session(config, data_dir) as session:
        job = actions.get_job(session, job_id)
        if again:
            job = actions.run_again(session, job, user_name(), discard_correction=discard_correction)
        else:
            actions.retry(session, job, user_name())
        has_work = job.state in UNFINISHED or any(each.state in UNSENT for each in job.deliveries)
    print(f"The node will process job {job.id}." if has_work else f"Job {job.id} has nothing more to send.")


@app.command()
def withdraw(
    job_id: JobId,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why. The job's page, webhooks and syslog show it.")],
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Take a result back, so that it leaves every history, cohort and comparison."""
    from pleura.node.jobs import actions, withdrawal

    with _session(config, data_dir) as session:
        withdrawal.withdraw(session, actions.get_job(session, job_id), reason, user_name())
    print(f"The result of job {job_id} is withdrawn.")


app.command()(erase)


@app.command()
def accept(job_id: JobId, config: Config = None, data_dir: DataDir = None) -> None:
    """Accept a job's result in your own name, and release it to the destinations that wait for that."""
    from pleura.node.jobs import actions, review

    with _session(config, data_dir) as session:
        job = actions.get_job(session, job_id)
        review.accept(session, job, user_name(), user_name())
    print(f"The result of job {job.id} is accepted{f' by {job.accepted_by}' if job.accepted_by else ''}.")


@app.command()
def send(
    to: Annotated[list[str], typer.Option(metavar="NAME", help="A destination of the node. May be repeated.")],
    job_id: Annotated[int | None, typer.Argument(metavar="[JOB]", min=1, max=2**62)] = None,
    search: Annotated[str, typer.Option(metavar="TEXT", help=SEARCH_HELP)] = "",
    state: States = None,
    since: Day = None,
    until: Day = None,
    fluid: Fluid = None,
    review: Reviewed = None,
    everything: Annotated[bool, typer.Option("--all", help="Send every result.")] = False,
    resend: Annotated[bool, typer.Option("--resend", help="Also send what the destination has taken before.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Send existing results to a destination: one job's, or all that match the filters."""
    from pleura.node.jobs import actions
    from pleura.node.jobs.actions import Sent
    from pleura.node.storage.search_text import words_of

    is_filtered = any([words_of(search), state, since, until, fluid, review])
    if [job_id is not None, is_filtered, everything].count(True) != 1:
        fail("Give one of these: a job's number, filters such as --since, or --all.", WRONG_USAGE)
    filters = _filters(state, since, until, fluid, review)
    with _session(config, data_dir) as session:
        if job_id:
            counts = Counter([actions.send(session, actions.get_job(session, job_id), to, user_name(), resend)])
        else:
            counts = actions.send_matching(session, search, filters, to, user_name(), resend)
    print(f"Results queued: {counts[Sent.QUEUED]}. Already there: {counts[Sent.ALREADY_THERE]}.")
    if counts[Sent.HELD]:
        print(f"Held until a reader accepts them: {counts[Sent.HELD]}.")
    if lacking := counts[Sent.WITHOUT_OUTLINES]:
        print(f"Made without the series of outlines: {lacking}. For that, use `pleura jobs retry JOB --again`.")
    if left_out := counts[Sent.WITHOUT_FILES]:
        fail(f"Results left out, since their files have been deleted: {left_out}. {actions.TO_REMAKE_FILES}")
    if not counts.total():
        fail("No result matches.", REFUSED)


@app.command()
def submit(
    study: Annotated[str | None, typer.Option(metavar="UID", help="A Study Instance UID.")] = None,
    accession: Annotated[str | None, typer.Option(help="An accession number.")] = None,
    since: Day = None,
    until: Day = None,
    archive: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if the settings name several.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Have the node fetch old studies from an archive, and analyse them behind its live work."""
    from pleura.node.connections import Rejected, Unavailable
    from pleura.node.intake.archives import archive_for
    from pleura.node.intake.study_search import find_studies
    from pleura.node.jobs import actions

    query = _query(study, accession, since, until)
    with configured(config, data_dir) as settings:
        name = archive or (next(iter(settings.archives)) if len(settings.archives) == 1 else "")
        if name not in settings.archives:
            known = ", ".join(settings.archives)
            fail(
                f"Give --archive, one of: {known}." if known else "Add an [archives.NAME] to the settings.", WRONG_USAGE
            )
        try:
            found = find_studies(archive_for(settings.archives[name], settings.dicom.ae_title), query)
        except (Rejected, Unavailable) as error:
            fail(f"The archive {name} can't be searched: {error}.")
    if not found.uids:
        fail(f"No study with CT in the archive {name} matches.", REFUSED)
    with _session(config, data_dir) as session:
        new = actions.submit(session, name, found.uids, user_name())
    print(f"Studies found: {len(found.uids)}. Added to the queue: {new}. `pleura jobs fetches` follows them.")
    if found.doubtful_dates:
        dates = ", ".join(day or "no date" for day in found.doubtful_dates)
        fail(
            f"The list may be incomplete for {dates}: the archive seems to limit its answers, and these can't be split "
            "by time. Raise its limit (LimitFindResults in Orthanc), and submit those dates again."
        )


@app.command()
def fetches(limit: Limit = 50, as_json: Json = False, config: Config = None, data_dir: DataDir = None) -> None:
    """List the studies that were submitted, starting with those not yet retrieved."""
    from sqlalchemy import select

    from pleura.node.export import summaries
    from pleura.node.storage.tables import Fetch, TransferState

    with _session(config, data_dir) as session:
        found = session.scalars(select(Fetch).order_by(Fetch.state == TransferState.DONE, Fetch.id.desc()).limit(limit))
        rows = [summaries.fetch_summary(fetch) for fetch in found]
    _print(rows, as_json, table)


@app.command()
def audit(
    since: AuditDay = None,
    until: AuditDay = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="A user or an AE title.")] = None,
    study: Annotated[str | None, typer.Option(metavar="UID", help="A study's UID or accession number.")] = None,
    limit: Limit = 50,
    as_json: Json = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """List who signed in, and who sent, viewed, retried or deleted what, newest first."""
    from pleura.node.audit.trail import AuditFilters, find_entries
    from pleura.node.export import summaries

    check_period(since, until)
    filters = AuditFilters(since, until, user, study)
    with _database(config, data_dir) as database, database.read() as session:
        rows = [summaries.event_summary(event) for event in find_entries(session, filters, limit)]
    _print(rows, as_json, table)


@contextmanager
def _database(config: Path | None, data_dir: Path | None) -> Iterator[Database]:
    from pleura.node.jobs.actions import Declined
    from pleura.node.storage.database import Database

    with configured(config, data_dir) as settings, closing(Database(settings)) as database:
        try:
            yield database
        except Declined as error:
            fail(error, WRONG_USAGE)


@contextmanager
def _session(config: Path | None, data_dir: Path | None) -> Iterator[Session]:
    with _database(config, data_dir) as database, database.write() as session:
        yield session


def _filters(
    states: list[str] | None,
    since: date | None,
    until: date | None,
    fluid: str | None,
    review: str | None,
    replaced: bool = False,
) -> Filters:
    from pleura.node.search.queries import Filters
    from pleura.node.storage.tables import Review, State

    if unknown := set(states or ()) - set(State):
        fail(f"There is no state {unknown.pop()!r}; the states are {', '.join(State)}.", WRONG_USAGE)
    check_period(since, until)
    return Filters(
        [State(name) for name in states or ()], since, until, fluid, replaced, Review(review) if review else None
    )


def _query(study: str | None, accession: str | None, since: date | None, until: date | None) -> dict[str, str]:
    if study is not None and not re.fullmatch(r"[0-9.]+", study):
        fail("--study takes one UID, of digits and dots.", WRONG_USAGE)
    if accession is not None and not re.fullmatch(r"[^*?\\,]+", accession.strip()):
        fail("--accession takes one number, without wildcards.", WRONG_USAGE)
    check_period(since, until)
    dates = "-".join(f"{day:%Y%m%d}" if day else "" for day in (since, until)) if since or until else None
    query = {"StudyInstanceUID": study, "AccessionNumber": accession, "StudyDate": dates}
    return {name: value.strip() for name, value in query.items() if value} or fail(
        "Give --study, --accession, or --since and --until.", WRONG_USAGE
    )


def _print(data: Any, as_json: bool, render: Callable[[Any], Any]) -> None:
    if as_json:
        print(json.dumps(data, indent=2))
    else:
        show(render(data) if data else "None.")
