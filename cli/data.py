"""`pleura data`: data sets for training and evaluation."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pleura.cli.collection import collecting_rarely
from pleura.cli.evaluate import DataSet
from pleura.cli.options import Config, DataDir, configured, user_name
from pleura.cli.terminal import refusing, say, show
from pleura.train.table import Number, ReportTable

if TYPE_CHECKING:
    from pleura.nets.labels import Structure
    from pleura.train.dataset import Case, Dataset
    from pleura.train.importing import Imported, LabelMapping, Refused
    from pleura.train.importing.source_case import SourceCase

data = typer.Typer(help="Import labelled scans or a node's reviewed studies, and list them.", no_args_is_help=True)
MANIFEST = "cases.csv"
PASSWORD_VARIABLE = "ORTHANC_PASSWORD"

Out = Annotated[
    Path, typer.Option("--out", "-o", metavar="DATASET", file_okay=False, help="The data set to make or add to.")
]
Collection = Annotated[str, typer.Option(help="The data's name, which goes into model cards.")]
Licence = Annotated[str, typer.Option(help="The data's licence, which goes into model cards.")]


class LabelledBy(StrEnum):
    EXPERT = "expert"
    MODEL = "model"
    MISSING = "missing"


@data.command("import")
@collecting_rarely()
def import_data(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="A folder of DICOM, NIfTI, NRRD or pictures with their labels, or Orthanc's URL."
        ),
    ],
    out: Out,
    labels: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=MEANING", help="Such as 2=left-lung, 'PE*=effusion' or 5=background."),
    ] = None,
    lung_labels: Annotated[LabelledBy | None, typer.Option(help="Who drew the lungs. By default an expert.")] = None,
    effusion_labels: Annotated[
        LabelledBy | None,
        typer.Option(help="Who labelled the fluid. A case in which none is drawn is then free of fluid."),
    ] = None,
    pneumothorax_labels: Annotated[
        LabelledBy | None,
        typer.Option(help="Who labelled pleural gas. A case in which none is drawn is then free of it."),
    ] = None,
    collection: Collection = "",
    licence: Licence = "",
    manifest: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            help=f"A CSV file that states these for each case. By default SOURCE/{MANIFEST}.",
        ),
    ] = None,
    studies: Annotated[
        list[str] | None, typer.Option("--study", metavar="UID", help="Import only this study from Orthanc.")
    ] = None,
    username: Annotated[
        str | None, typer.Option(help=f"The user name for Orthanc. Put the password in {PASSWORD_VARIABLE}.")
    ] = None,
    ca: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="The authority that signed Orthanc's certificate.")
    ] = None,
) -> None:
    """Add labelled scans to a data set. A case that can't be used is named with its cause, and the rest go on."""
    from pleura.nets.labels import Structure
    from pleura.node.refusal import Refusal
    from pleura.train.dataset import DataError, Dataset
    from pleura.train.importing import CaseMetadata, LabelMapping, Manifest, find_in_folder, import_cases
    from pleura.train.importing.manifest import LABELLERS

    try:
        mapping = LabelMapping.parse(labels or ())
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--label") from error
    remote, folder = source.lower().startswith(("http://", "https://")), Path(source)
    if not remote and not folder.is_dir():
        raise typer.BadParameter("It is neither a folder nor an http:// or https:// address.", param_hint="SOURCE")
    if not remote and (studies or username or ca):
        raise typer.BadParameter("--study, --username and --ca are for Orthanc, and SOURCE is a folder.")
    options = {
        Structure.LUNG: lung_labels,
        Structure.EFFUSION: effusion_labels,
        Structure.PNEUMOTHORAX: pneumothorax_labels,
    }
    stated = {structure: LABELLERS[by] for structure, by in options.items() if by}
    complete = frozenset(stated) - {Structure.LUNG}  # Lungs that are not drawn are unlabelled, never absent.
    metadata = CaseMetadata("", collection, licence, stated, complete)
    warnings.filterwarnings("ignore", module="pydicom")  # Its warnings quote values, names among them.

    with refusing():
        beside = folder / MANIFEST if not remote and (folder / MANIFEST).is_file() else None
        table = Manifest(path) if (path := manifest or beside) else None
        if table and table.has_own_numbering:
            mapping = mapping.with_own_numbering()
        found = (
            _find_in_orthanc(source, mapping, studies or [], username, ca)
            if remote
            else find_in_folder(folder, mapping)
        )
        outcomes = import_cases(found, Dataset(out), metadata, table)
        place = re.sub(r"//[^/]*@", "//", source) if remote else str(folder.resolve())  # A URL may hold a password.
        try:
            imported, refused = _print_cases(_noted(outcomes, out, place))
        except Refusal as refusal:
            raise DataError(str(refusal)) from refusal
        if not imported and not refused:
            wanted = "SEG or RTSTRUCT other than pleura's own" if remote else "image with a mask, SEG or RTSTRUCT"
            raise DataError(f"Nothing was imported: there is no {wanted} there.")
        if not imported:
            raise DataError("Nothing was imported.")
        say(f"Imported {imported} and refused {refused}. To see the data set: pleura data list {out}")


@data.command("add-reviewed")
def add_reviewed(
    out: Out, collection: Collection = "", licence: Licence = "", config: Config = None, data_dir: DataDir = None
) -> None:
    """Add the studies that readers have accepted or corrected on this node to a data set, unless it has them."""
    from pleura.node.intake.spool import Spool
    from pleura.node.jobs.data_set_copies import record_copy
    from pleura.node.storage.database import Database
    from pleura.train.dataset import DataError, Dataset
    from pleura.train.importing import CaseMetadata, Imported, import_cases
    from pleura.train.importing.reviewed import ReviewedStudies
    from pleura.train.source_key import SourceKey

    def audited(outcomes: Iterable[Imported | Refused]) -> Iterator[Imported | Refused]:
        for outcome in outcomes:
            if isinstance(outcome, Imported):
                with database.write() as session:
                    record_copy(session, studies.job_ids[outcome.origin], out, user_name())
            yield outcome

    warnings.filterwarnings("ignore", module="pydicom")  # Its warnings quote values, names among them.
    with configured(config, data_dir) as settings, closing(Database(settings)) as database, refusing():
        dataset, source = Dataset(out), f"the node in {settings.data_dir.resolve()}"
        studies = ReviewedStudies(database, Spool(settings), dataset, source)
        outcomes = import_cases(studies.new_cases(), dataset, CaseMetadata("", collection, licence))
        added, refused = _print_cases(_noted(audited(outcomes), out, source))
        if outdated := ", ".join(studies.outdated_cases()):
            advice = f"unless you may keep them, delete their .json and .npz, and their lines in {SourceKey(out).path}"
            say(f"The node has since withdrawn, erased or replaced the results of {outdated}; {advice}.", "yellow")
        if refused and not added:
            raise DataError("Nothing was added.")
        summary = f"Added {added} and refused {refused}. To see the data set: pleura data list {out}"
        say(summary if added else "The node has the images of no newly reviewed study.")


def _find_in_orthanc(
    url: str, mapping: LabelMapping, studies: list[str], username: str | None, ca: Path | None
) -> Iterator[SourceCase | Refused]:
    from pydantic import ValidationError

    from pleura.node.settings.peers import HttpPeer
    from pleura.train.importing.orthanc import find_in_orthanc

    login = {"username": username, "password": os.environ.get(PASSWORD_VARIABLE)} if username else {}
    try:
        peer = HttpPeer.model_validate({"url": url, "tls": ca and {"ca": ca}, **login})
    except ValidationError as error:
        raise typer.BadParameter(error.errors()[0]["msg"], param_hint="SOURCE") from None
    return find_in_orthanc(peer, mapping, studies)


def _noted(outcomes: Iterable[Imported | Refused], out: Path, source: str) -> Iterator[Imported | Refused]:
    """Add each imported case to the private key. A case that can't be added is imported all the same."""
    from pleura.train.importing import Imported
    from pleura.train.source_key import SourceKey

    key = SourceKey(out)
    for outcome in outcomes:
        if isinstance(outcome, Imported):
            try:
                key.add(outcome.case, {**outcome.header_values, "source": source, "origin": outcome.origin})
            except OSError as error:
                outcome.notes.append(f"Its source is not kept, since {key.path} can't be written: {error.strerror}.")
        yield outcome


def _print_cases(outcomes: Iterable[Imported | Refused]) -> tuple[int, int]:
    """Print each case as it comes, and return how many were imported and how many refused."""
    from pleura.train.importing import Refused

    imported = refused = 0
    for outcome in outcomes:
        if isinstance(outcome, Refused):
            say(f"Refused {outcome.origin}: {outcome.reason}", "yellow", stderr=True)
            refused += 1
            continue
        labelled = outcome.case.labelled
        states = (
            f"{each} by {labelled[each]}" if each in labelled else f"{each} unlabelled"
            for each in _listed_structures([outcome.case])
        )
        say(f"{outcome.case.id}: {', '.join(states)}; {'replaced ' * outcome.replaced}from {outcome.origin}")
        for note in outcome.notes:
            say(f"  {note}", "dim")
        imported += 1
    return imported, refused


def _listed_structures(cases: Sequence[Case]) -> list[Structure]:
    from pleura.nets.labels import REPORTED
    from pleura.train.importing.manifest import OPTIONAL_STRUCTURES

    labelled = {structure for case in cases for structure in case.labelled}
    return [structure for structure in REPORTED if structure in labelled or structure not in OPTIONAL_STRUCTURES]


@data.command("list")
def list_cases(
    folder: DataSet,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the table of cases as CSV.")] = False,
    only_sources: Annotated[
        bool, typer.Option("--sources", help="Print only where each case came from, which names patients.")
    ] = False,
) -> None:
    """List the cases of a data set: who labelled what, how much fluid each side has, and where each came from."""
    from pleura.train.dataset import Dataset
    from pleura.train.source_key import SourceKey

    with refusing():
        dataset = Dataset(folder)
        sources = SourceKey(folder).table(dataset.cases())
        table = sources if only_sources else _table_of_cases(dataset)
        if as_csv:
            typer.echo(table.to_csv(), nl=False)
            return
        show(table)
        if sources.rows and not only_sources:
            show(sources)


def _table_of_cases(dataset: Dataset) -> ReportTable:
    from pleura.nets.labels import Structure
    from pleura.train.dataset import fingerprint

    cases = dataset.cases()
    structures, rows = _listed_structures(cases), []
    for case in cases:
        scan = dataset.load(case) if Structure.EFFUSION in case.labelled else None
        fluid = [
            Number(scan.grid.volume_ml(scan.labels == label.value), ".0f") if scan and scan.grid else ""
            for label in Structure.EFFUSION.labels
        ]
        labellers = [case.labelled.get(structure, "missing") for structure in structures]
        row: list[str | Number] = [case.id, case.patient, *labellers, *fluid, case.collection, case.licence]
        rows.append(row)
    patients = len({case.patient for case in cases})
    return ReportTable(
        str(dataset.folder),
        ("Case", "Patient", *map(str.capitalize, structures), "Right (mL)", "Left (mL)", "Collection", "Licence"),
        rows,
        f"Cases: {len(cases)}. Patients: {patients}. Fingerprint: {fingerprint(cases)[:16]}.",
    )
