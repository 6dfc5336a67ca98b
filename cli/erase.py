"""`pleura jobs erase`: delete all that the node holds about a study or a patient."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from pleura.cli.job_tables import show, table
from pleura.cli.options import WRONG_USAGE, Config, DataDir, configured, fail, user_name


def erase(
    job_id: Annotated[int, typer.Argument(metavar="JOB", min=1, max=2**62)],
    patient: Annotated[bool, typer.Option("--patient", help="Erase every study of the job's patient.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Don't ask for confirmation.")] = False,
    config: Config = None,
    data_dir: DataDir = None,
) -> None:
    """Erase a job's study for good: its images, results and rows."""
    from pleura.node.intake.spool import Spool
    from pleura.node.jobs import erasure
    from pleura.node.jobs.actions import Declined
    from pleura.node.jobs.erasure_extent import Scope, preview
    from pleura.node.storage.database import Database

    scope: Scope = "patient" if patient else "study"
    with configured(config, data_dir) as settings, closing(Database(settings)) as database:
        try:
            with database.write() as session:
                found = preview(session, job_id, scope, user_name())
            if not yes:
                show(table(found["studies"]))
            if found["spared"]:
                print("These stay, since they may be another person's; if they are not, erase each by its job:")
                show(table(found["spared"]))
            if found["quoting"]:
                print("These stay, and their published reports may quote what is erased:")
                show(table(found["quoting"]))
            if count := found["pending_deliveries"]:
                print(f"Deliveries that are pending, and will never be sent: {count}.")
            for folder in found["data_sets"]:
                print(f"A copy stays in the data set {folder}; `pleura data add-reviewed` will name its case.")
            if not yes:
                _confirm(scope)
            job_ids = erasure.erase(settings, database, Spool(settings), job_id, scope, user_name())
        except erasure.Unswept as error:
            fail(error)
        except Declined as error:
            fail(error, WRONG_USAGE)
    print(f"Erased jobs: {', '.join(map(str, job_ids))}. Backups, and what other systems were sent, are unchanged.")


def _confirm(scope: str) -> None:
    if not sys.stdin.isatty():
        fail(f"Nothing was erased. To erase this {scope}, add --yes.", WRONG_USAGE)
    typer.confirm(f"Erase this {scope}? It can't be undone.", abort=True)
