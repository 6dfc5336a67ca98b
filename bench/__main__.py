"""`python -m bench [NAME...]`: time pleura beside its peers, and print a table."""

import os
import platform
import re
import sys
import traceback
from dataclasses import replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from bench.peers import installed
from bench.rows import HEADING, line
from bench.session import Session

BENCHMARKS = (
    "end_to_end",
    "stages",
    "precision",
    "throughput",
    "gpu",
    "without_networks",
    "receiving",
    "stow",
    "memory",
    "cold",
    "job_list",
    "research",
    "training",
)
"""Modules of this package, in the order in which they run."""


def main(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help=f"Any of {', '.join(BENCHMARKS)}; all by default.")
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(envvar="PLEURA_TEST_DATA", exists=True, file_okay=False, help="Real scans, instead of phantoms."),
    ] = None,
    folder: Annotated[Path, typer.Option(help="For the inputs, the peers and the figures.")] = Path(".bench"),
    peers: Annotated[bool, typer.Option(help="Install and time the peers too.")] = True,
    repeats: Annotated[int, typer.Option(min=1, help="Patients to take the median over.")] = 3,
    rehearse: Annotated[bool, typer.Option("--rehearse", help="Only try the code, on little input.")] = False,
) -> None:
    """Time pleura and each peer in the same run, on the same input and cores."""
    if unknown := set(names or ()) - set(BENCHMARKS):
        raise typer.BadParameter(f"There is no benchmark called {min(unknown)}.", param_hint="NAME")
    session = Session(folder.resolve(), data and data.resolve(), peers, rehearse, 1 if rehearse else repeats)
    if peers and set(names or BENCHMARKS) & {"end_to_end", "gpu", "without_networks"}:
        installed(session)
    print(f"{_machine()} Inputs: {'real chests' if data else 'phantoms, which flatter pleura'}.\n\n{HEADING}")
    failed = [name for name in names or BENCHMARKS if not _run(name, session)]
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}.")


def _run(name: str, session: Session) -> bool:
    """Whether it ended well. A fault in one must not cost the minutes that the others take."""
    try:
        for row in import_module(f"bench.{name}").run(session):
            print(line(replace(row, target=None) if session.rehearsal else row), flush=True)
    except Exception:
        traceback.print_exc()
        return False
    return True


def _machine() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {models[0]}, Python {platform.python_version()}, torch {version('torch')}."


if __name__ == "__main__":
    typer.run(main)
