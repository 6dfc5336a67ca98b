"""`pleura segment`: one-off analysis of files."""

from __future__ import annotations

import json
import os
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

from pleura.cli.collection import collecting_rarely
from pleura.cli.findings_table import findings_table
from pleura.cli.options import WRONG_USAGE, fail
from pleura.cli.terminal import FAULT, REFUSED, say
from pleura.cli.torch_options import Device

if TYPE_CHECKING:
    from pleura.node import PassedOver
    from pleura.node.cohort.journal import Row
    from pleura.node.cohort.run import CohortRun, Saved

SPEED_MEMORY_S = 600
"""The time left is estimated from the cases that ended within this time."""


@collecting_rarely()
def segment(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="INPUT...",
            exists=True,
            help="Folders, zips, DICOMDIRs, DICOM files, NIfTI or NRRD volumes, or pictures.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="DIR", file_okay=False, help="Where the results go.")],
    all_series: Annotated[
        bool, typer.Option("--all-series", help="Analyse every eligible series, not only the best of each study.")
    ] = False,
    allow_children: Annotated[
        bool, typer.Option("--allow-children", help="Analyse patients under 18, whom the networks don't know.")
    ] = False,
    outlines: Annotated[
        bool, typer.Option("--outlines", help="For DICOM, also write a series with the outlines burnt in.")
    ] = False,
    lung: Annotated[
        str | None,
        typer.Option(metavar="VERSION", help="By default the current one. One trained on pictures takes X-rays."),
    ] = None,
    effusion: Annotated[str | None, typer.Option(metavar="VERSION", help="The version for the fluid.")] = None,
    anatomy: Annotated[
        str | None, typer.Option(metavar="VERSION", help="The version of the 3D model that guides those two.")
    ] = None,
    device: Device = None,
) -> None:
    """Segment the lungs and any pleural effusion in chest CT files, with no server and no database."""
    from pleura.nets.registry import ModelError
    from pleura.node.cohort.run import DONE, FAILED, CohortRun
    from pleura.node.cohort.weights import Weights

    _check_writable(out)
    # pydicom warns of every fault in a header, quoting the value; those that matter come back as refusals.
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
    try:
        weights = Weights.named(anatomy, lung, effusion, device)
    except ModelError as error:
        fail(error, WRONG_USAGE if anatomy or lung or effusion else FAULT)
    try:
        cohort = CohortRun(
            sources, out, weights, all_series=all_series, allow_children=allow_children, outlines=outlines
        )
    except OSError as error:
        fail(error, WRONG_USAGE)
    try:
        rows = _run_and_show(cohort)
    except (ModelError, OSError) as error:
        fail(error)
    except KeyboardInterrupt:
        say(f"Stopped. {out / 'results.csv'} lists what is done, and the same command goes on from there.", stderr=True)
        raise
    _sum_up(rows, cohort.skipped, out)
    states = {row["state"] for row in rows}
    raise typer.Exit(FAULT if FAILED in states else 0 if DONE in states else REFUSED)


def _run_and_show(cohort: CohortRun) -> list[Row]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TimeRemainingColumn(), TextColumn("{task.fields[unit]}")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=SPEED_MEMORY_S
    ) as bar:
        task = bar.add_task("Reading", total=None, unit="")

        def advance(share: float = 0) -> None:
            """Skipped cases take no time, so they count in the words and not in the bar."""
            is_counted = cohort.search.has_ended
            bar.update(
                task,
                description=f"{cohort.ended} of {'' if is_counted else 'at least '}{cohort.count} cases",
                total=cohort.count - cohort.skipped if is_counted else None,
                unit="left" * is_counted,
                completed=cohort.ended - cohort.skipped + (share if cohort.count == 1 else 0),
            )

        def report(outcomes: Sequence[Saved | PassedOver]) -> None:
            advance()
            for outcome in outcomes:
                bar.live.stop()  # It would draw over what is printed.
                _show(outcome)
                bar.start()

        return cohort.run(report, advance)


def _show(outcome: Saved | PassedOver) -> None:
    from pleura.node import PassedOver

    if isinstance(outcome, PassedOver):
        style = "red" if outcome.faulted else "" if outcome.refused else "dim"
        say(f"{_name(outcome)}: {outcome.reason}", style, stderr=True)
        return
    say(_name(outcome), "bold")
    _show_result(outcome.document, outcome.folder)


def _show_result(document: Mapping[str, Any], folder: Path) -> None:
    if document.get("kind") == "picture":
        say(f"The lungs cover {document['lung_percent']:.1f}% of the picture.")
        for warning in document["warnings"]:
            say(f"! {warning}", "yellow")
    else:
        Console().print(findings_table(document))
    say(f"Results are in {folder}")
    say("")


def _sum_up(rows: Sequence[Row], skipped: int, out: Path) -> None:
    if len(rows) == skipped == 1:  # Whoever runs one study again wants to see its numbers.
        folder = out / rows[0]["folder"]
        _show_result(json.loads((folder / "result.json").read_bytes()), folder)
    if len(rows) > 1 or skipped:
        counts = ", ".join(f"{count} {state}" for state, count in sorted(Counter(row["state"] for row in rows).items()))
        say(f"{counts}.{f' Skipped {skipped} that an earlier run had done.' * bool(skipped)}", "bold")
        say(f"The numbers are in {out / 'results.csv'}. Check the outlines in {out / 'results.html'}.")


def _check_writable(out: Path) -> None:
    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise typer.BadParameter(f"{nearest} is not a folder that you can write to.", param_hint="--out")


def _name(outcome: Saved | PassedOver) -> str:
    """Describe the input for a message, for example: Series 3 "Chest 1.0", 312 files in cd/DICOM/0003."""
    from pleura.node.cohort.cases import common_path

    paths = outcome.paths
    where = f"{len(paths)} files in {common_path(paths)}" if len(paths) > 1 else str(paths[0])
    if not (series := outcome.series):
        return where
    description = f' "{series.description[:64]}"' if series.description else ""
    return f"{str(series).capitalize()}{description}, {where}"
