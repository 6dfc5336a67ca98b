"""The `pleura` command. Each command imports what it needs when it runs, so that `--help` is quick."""

from importlib.metadata import version
from typing import Annotated

import typer

from pleura.cli import jobs
from pleura.cli.backup import backup, restore
from pleura.cli.data import data
from pleura.cli.demo import demo
from pleura.cli.doctor import doctor
from pleura.cli.evaluate import evaluate
from pleura.cli.link import link
from pleura.cli.models import models
from pleura.cli.segment import segment
from pleura.cli.serve import serve
from pleura.cli.train import train
from pleura.cli.worker import worker

app = typer.Typer(
    help="Lungs and pleural effusion in chest CT, as DICOM-SEG and structured reports. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print("pleura", version("pleura"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")] = False,
) -> None:
    pass


app.command()(demo)
app.command()(segment)
app.command()(serve)
app.command()(link)
app.command()(worker)
app.command()(doctor)
app.command()(backup)
app.command()(restore)
app.command()(train)
app.add_typer(jobs.app, name="jobs")
app.add_typer(data, name="data")
app.command()(evaluate)
app.add_typer(models, name="models")
