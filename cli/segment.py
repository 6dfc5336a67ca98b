"""`pleura segment`: one-off analysis of files."""

from __future__ import annotations

import hashlib
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from pleura.cli.collection import collecting_rarely
from pleura.cli.findings_table import findings_table
from pleura.cli.terminal import FAULT, REFUSED, say

if TYPE_CHECKING:
    from pleura.node import PassedOver, Segmentation


@collecting_rarely()
def segment(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="INPUT",
            exists=True,
            help="A folder, a zip, a DICOMDIR, a multi-frame file, or a NIfTI or NRRD volume.",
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
) -> None:
    """Segment the lungs and any pleural effusion in chest CT files, with no server and no database."""
    from pleura.nets.registry import ModelError
    from pleura.node import PassedOver, segment_all

    _check_destination(source, out)
    # pydicom warns of every fault in a header, quoting the value; those that matter come back as refusals.
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
    statuses = set()
    try:
        with _progress_bar() as bar:
            task = bar.add_task("Reading", total=None)
            for outcome in segment_all(
                source,
                all_series=all_series,
                allow_children=allow_children,
                keep_going=True,
                progress=lambda done: bar.update(task, description="Segmenting", total=1, completed=done),
            ):
                bar.live.stop()  # It would draw over what is printed.
                if isinstance(outcome, PassedOver):
                    style = "red" if outcome.faulted else "" if outcome.refused else "dim"
                    say(f"{_name(outcome, source)}: {outcome.reason}", style, stderr=True)
                    statuses.update([FAULT] if outcome.faulted else [])
                else:
                    statuses.add(_save_and_show(outcome, _name(outcome, source), out / _folder_name(outcome), outlines))
                bar.start()
    except (ModelError, OSError) as error:
        say(str(error), "red", stderr=True)
        statuses.add(FAULT)
    raise typer.Exit(max(statuses, default=REFUSED))


def _save_and_show(result: Segmentation, name: str, folder: Path, outlines: bool) -> int:
    """Save a result, print its table, and return the exit status."""
    try:
        document = result.save(folder, outlines=outlines).document
    except Exception as error:  # Whatever is wrong with this series, the others still get their turn.
        say(f"{name}: Its results can't be written: {error}", "red", stderr=True)
        return FAULT
    say(name, "bold")
    Console().print(findings_table(document))
    say(f"Results are in {folder}")
    say("")
    return 0


def _check_destination(source: Path, out: Path) -> None:
    from pleura.node.series import is_volume_file

    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise typer.BadParameter(f"{nearest} is not a folder that you can write to.", param_hint="--out")
    if is_volume_file(source) and (out / "labels.nii.gz").exists() and not (out / "result.json").exists():
        raise typer.BadParameter("It holds a labels.nii.gz that pleura didn't write.", param_hint="--out")


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _folder_name(result: Segmentation) -> str:
    """Name a result's folder, in the same way on every run.

    The name holds a hash and not the series' UID, since patients can share a UID and it can hold any character.
    """
    if not (series := result.series):
        return ""
    digest = hashlib.sha256(ascii((series.study, series.uid, series.fallback)).encode())
    if result.stack and result.stack.unreferable:  # With broken UIDs, only the pixels may tell two patients apart.
        digest.update(result.volume.hu[len(result.volume.hu) // 2].data)
    return f"{str(series).removeprefix('an ').replace(' ', '-')}-{digest.hexdigest()[:12]}"


def _name(outcome: Segmentation | PassedOver, source: Path) -> str:
    """Describe the input for a message, for example: Series 3 "Chest 1.0", 312 files in cd/DICOM/0003."""
    paths = outcome.paths
    place = Path(os.path.commonpath(paths))
    if not place.is_relative_to(source.parent if source.name.upper() == "DICOMDIR" else source):
        place = source  # A zip's files lie in a temporary folder.
    where = f"{len(paths)} files in {place}" if len(paths) > 1 else str(place)
    if not (series := outcome.series):
        return where
    description = f' "{series.description[:64]}"' if series.description else ""
    return f"{str(series).capitalize()}{description}, {where}"
