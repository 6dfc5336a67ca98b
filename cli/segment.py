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
from rich.text import Text

from pleura.cli.findings_table import findings_table

if TYPE_CHECKING:
    from pleura.node import PassedOver, Segmentation

FAULT, NOTHING_ANALYSED = 1, 3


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
) -> None:
    """Segment the lungs and any pleural effusion in chest CT files, with no server and no database."""
    from pleura.nets.registry import ModelError
    from pleura.node import PassedOver, segment_all

    _check_destination(source, out)
    # pydicom warns of every fault in a header, quoting the value; those that matter come back as refusals.
    warnings.filterwarnings("ignore", module="pydicom|highdicom")
    stdout, stderr = Console(), Console(stderr=True, soft_wrap=True)
    analysed = False
    try:
        with _progress_bar(stderr) as bar:
            task = bar.add_task("Reading", total=None)
            for outcome in segment_all(
                source,
                all_series=all_series,
                allow_children=allow_children,
                progress=lambda done: bar.update(task, description="Segmenting", total=1, completed=done),
            ):
                if isinstance(outcome, PassedOver):
                    stderr.print(
                        _plain(f"{_name(outcome, source)}: {outcome.reason}", "" if outcome.refused else "dim")
                    )
                    continue
                bar.update(task, description="Writing")
                folder = out / _folder_name(outcome)
                document = outcome.save(folder).document
                bar.stop()  # It would draw over the table, which goes to another stream.
                stdout.print(_plain(_name(outcome, source), "bold"), findings_table(document))
                stdout.print(_plain(f"Results are in {folder}"), end="\n\n", soft_wrap=True)
                bar.start()
                analysed = True
    except (ModelError, OSError) as error:
        stderr.print(_plain(str(error), "red"))
        raise typer.Exit(FAULT) from error
    if not analysed:
        raise typer.Exit(NOTHING_ANALYSED)


def _check_destination(source: Path, out: Path) -> None:
    from pleura.node.series import is_volume_file

    nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise typer.BadParameter(f"{nearest} is not a folder that you can write to.", param_hint="--out")
    if is_volume_file(source) and (out / "labels.nii.gz").exists() and not (out / "result.json").exists():
        raise typer.BadParameter("It holds a labels.nii.gz that pleura didn't write.", param_hint="--out")


def _progress_bar(console: Console) -> Progress:
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)


def _folder_name(result: Segmentation) -> str:
    """The same for the same series in every run. A UID alone won't do: patients share them, and they hold anything."""
    if not (series := result.series):
        return ""
    digest = hashlib.sha256(ascii((series.study, series.uid, series.apart)).encode()).hexdigest()
    return f"{str(series).removeprefix('an ').replace(' ', '-')}-{digest[:12]}"


def _name(outcome: Segmentation | PassedOver, source: Path) -> str:
    """Such as: Series 3 "Chest 1.0", 312 files in cd/DICOM/0003."""
    paths = outcome.paths
    place = Path(os.path.commonpath(paths))
    if not place.is_relative_to(source.parent if source.name.upper() == "DICOMDIR" else source):
        place = source  # A zip's files lie in a temporary folder.
    where = f"{len(paths)} files in {place}" if len(paths) > 1 else str(place)
    if not (series := outcome.series):
        return where
    description = f' "{series.description[:64]}"' if series.description else ""
    return f"{str(series).capitalize()}{description}, {where}"


def _plain(text: str, style: str = "") -> Text:
    """Descriptions and file names come from outside: neither markup nor escape codes in them may act."""
    return Text("".join(character if character.isprintable() else "?" for character in text), style)
