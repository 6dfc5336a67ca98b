"""The options --since and --until."""

from datetime import date

import typer

from pleura.cli.options import WRONG_USAGE, fail
from pleura.node.search.days import read_day, why_no_period


def parse_day(text: str) -> date:
    try:
        return read_day(text)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def check_period(since: date | None, until: date | None) -> None:
    if mistake := why_no_period(since, until):
        fail(mistake, WRONG_USAGE)
