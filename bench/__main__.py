"""`python -m bench [NAME...]`: time pleura beside its peers, and print a table."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from bench.rows import HEADING, line
from bench.session import Session

BENCHMARKS = ("end_to_end", "stages", "receiving")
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
    print(HEADING)
    for name in names or BENCHMARKS:
        for row in import_module(f"bench.{name}").run(session):
            print(line(row), flush=True)


if __name__ == "__main__":
    typer.run(main)
