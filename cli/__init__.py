"""The `pleura` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import typer

from pleura.cli.segment import segment

app = typer.Typer(
    help="Lungs and pleural effusion in chest CT, as DICOM-SEG and structured reports. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(segment)
