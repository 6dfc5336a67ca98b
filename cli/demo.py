"""`pleura demo`: see it work, with no data and no configuration."""

from __future__ import annotations

import logging
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from pleura.cli.findings_table import findings_table
from pleura.cli.options import fail
from pleura.cli.terminal import REFUSED, is_interactive

if TYPE_CHECKING:
    from pleura.node.demo import Demo
    from pleura.node.export.summaries import JobSummary


def demo(
    source: Annotated[
        Path | None, typer.Argument(metavar="[INPUT]", exists=True, help="A folder or zip of DICOM files.")
    ] = None,
    wait: Annotated[
        bool | None,
        typer.Option("--wait/--no-wait", help="Keep the dashboard up until Enter. By default, at a terminal."),
    ] = None,
) -> None:
    """Start the node, and Orthanc if it is installed, push a study, and show where the result is."""
    console = Console(soft_wrap=True)
    with console.status("Starting") as status:
        from pleura.nets.registry import ModelError
        from pleura.node import Refusal
        from pleura.node.demo import running_demo
        from pleura.node.export import wording
        from pleura.node.logs import configure_logging
        from pleura.node.settings import SettingsError

        configure_logging(logging.WARNING)
        folder = Path(tempfile.mkdtemp(prefix="pleura-demo-"))
        try:
            with running_demo(folder) as running:
                status.update("Sending " + ("the study" if source else "a generated chest") + " by C-STORE")
                running.push(source)
                status.update("Analysing")
                jobs = running.jobs()
                status.stop()
                for job in jobs:
                    name = f"Series {wording.series(job)}".strip()
                    if job["result"]:
                        console.print(Text(name, "bold"), findings_table(job["result"]), "", sep="\n", soft_wrap=False)
                    if job["reason"]:
                        print(f"{name}: {job['reason']}", file=sys.stderr)
                results = [job for job in jobs if job["result"]]
                if not results:
                    raise typer.Exit(REFUSED)
                print(f"The SEG, SR, summary image and JSON are in {running.results_dir}")
                if not running.orthanc:
                    print("Install Orthanc (apt install orthanc) to see them arrive in a PACS too.")
                if is_interactive() if wait is None else wait:
                    _keep_open(running, results)
                else:
                    places = "the dashboard" + ", and in the private Orthanc that stored them" * bool(running.orthanc)
                    print(f"Use --wait to browse them in {places}.")
        except Refusal as error:
            fail(error, REFUSED)
        except (ModelError, SettingsError, OSError) as error:
            fail(error)


def _keep_open(running: Demo, results: list[JobSummary]) -> None:
    if is_interactive():
        print("In the dashboard, with the slices:", *(running.dashboard_of(job["id"]) for job in results), sep="\n  ")
    else:
        print(f"The dashboard: `pleura link --data-dir {running.node.settings.data_dir}` prints its link.")
    if running.orthanc:
        print("In Orthanc, beside the CT:", *(running.page_of(job["study_uid"]) for job in results), sep="\n  ")
    print("Press Enter to stop.", flush=True)
    sys.stdin.readline()
