"""What the commands show in a terminal. Text from outside is never read as markup or as escape codes."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer
from rich import box
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from pleura.train.table import ReportTable

FAULT, REFUSED = 1, 3
UNWRAPPED_WIDTH = 160


def plain(text: str, style: str = "") -> Text:
    return Text("".join(character if character.isprintable() else "?" for character in text), style)


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    Console(stderr=stderr).print(plain(text, style), soft_wrap=True)


def show(table: ReportTable) -> None:
    """A table without rows shows only its note."""
    console = Console()
    if not console.is_terminal:
        console.width = UNWRAPPED_WIDTH
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, column in enumerate(table.columns):
        grid.add_column(column, justify="right" if table.is_numeric(index) else "left", overflow="fold")
    for row in table.rows:
        grid.add_row(*(plain(str(cell)) for cell in row))
    console.print(plain(table.title, "bold"), *[grid] * bool(table.rows))
    console.print(plain(table.note, "dim"), end="\n\n" if table.note else "\n")


@contextmanager
def refusing() -> Iterator[None]:
    """Ends the command with one sentence, and the right status, when its input or its disk lets it down."""
    from pleura.nets.registry import ModelError
    from pleura.train.dataset import DataError

    try:
        yield
    except (DataError, ModelError, OSError) as error:
        say(str(error), "red", stderr=True)
        raise typer.Exit(FAULT if isinstance(error, OSError) else REFUSED) from error


@contextmanager
def working() -> Iterator[Callable[[str], None]]:
    """Yields a function that tells what is being done: beside a spinner, or as a line of a log."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda step: say(step, stderr=True)
        return
    columns = SpinnerColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=console, transient=True) as progress:
        task = progress.add_task("")
        yield lambda step: progress.update(task, description=step)


def is_interactive() -> bool:
    """Whether a person's terminal is at both ends. Any other output may end in a log, where no secret may be."""
    return sys.stdin.isatty() and sys.stdout.isatty()
