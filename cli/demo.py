"""`pleura demo`: see it work, with no data and no configuration."""

import logging
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from pleura.cli.findings_table import findings_table
from pleura.cli.options import fail
from pleura.cli.terminal import REFUSED


def demo(
    source: Annotated[
        Path | None, typer.Argument(metavar="[INPUT]", exists=True, help="A folder or zip of DICOM files.")
    ] = None,
    wait: Annotated[
        bool | None,
        typer.Option("--wait/--no-wait", help="Keep Orthanc up until Enter. By default, only at a terminal."),
    ] = None,
) -> None:
    """Start the node, and Orthanc if it is installed, push a study, and show where the result is."""
    console = Console(soft_wrap=True)
    with console.status("Starting") as status:
        from pleura.nets.registry import ModelError
        from pleura.node import Refusal
        from pleura.node.demo import running_demo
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
                    name = f"Series {job['series_number']} {job['series_description']}".strip()
                    if job["result"]:
                        console.print(Text(name, "bold"), findings_table(job["result"]), "", sep="\n", soft_wrap=False)
                    if job["reason"]:
                        print(f"{name}: {job['reason']}", file=sys.stderr)
                studies = dict.fromkeys(job["study_uid"] for job in jobs if job["result"])
                if not studies:
                    raise typer.Exit(REFUSED)
                print(f"The SEG, SR, summary image and JSON are in {running.results_dir}")
                print(f"The job's timeline:  pleura jobs show {jobs[-1]['id']} --data-dir {folder}")
                if not running.orthanc:
                    print("Install Orthanc (apt install orthanc) to see them arrive in a PACS too.")
                elif sys.stdin.isatty() and sys.stdout.isatty() if wait is None else wait:
                    print("In Orthanc, beside the CT:", *map(running.page_of, studies), sep="\n  ")
                    print("Press Enter to stop.", flush=True)
                    sys.stdin.readline()
                else:
                    print("They were stored in a private Orthanc too; use --wait to browse it.")
        except Refusal as error:
            fail(error, REFUSED)
        except (ModelError, SettingsError, OSError) as error:
            fail(error)
