"""`pleura evaluate`: how good versions of the weights are on a data set."""

import os
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.collection import collecting_rarely
from pleura.cli.terminal import refusing, say, show, working
from pleura.cli.torch_options import Device, require_extra

LONGEST_CASE_TABLE = 60


DataSet = Annotated[
    Path, typer.Argument(metavar="DATASET", exists=True, file_okay=False, help="A folder made by `data import`.")
]


@collecting_rarely()
def evaluate(
    folder: DataSet,
    lung: Annotated[
        list[str] | None,
        typer.Option(metavar="VERSION,...", help="A version, or those of several folds. By default the current one."),
    ] = None,
    effusion: Annotated[list[str] | None, typer.Option(metavar="VERSION,...", help="The same for the fluid.")] = None,
    anatomy: Annotated[
        list[str] | None, typer.Option(metavar="VERSION,...", help="The same for the 3D model that guides those two.")
    ] = None,
    against: Annotated[
        list[str] | None, typer.Option(metavar="VERSION,...", help="Compare with these, by a paired t-test.")
    ] = None,
    patterns: Annotated[
        list[str] | None, typer.Option("--case", metavar="ID,...", help="Only these cases. * stands for any text.")
    ] = None,
    stability: Annotated[
        bool, typer.Option("--stability", help="Also vary slices, kernel, noise and field, in cases of 50 mL or more.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="DIR", file_okay=False, help="Write report.html and CSV here.")
    ] = None,
    with_sources: Annotated[
        bool, typer.Option("--sources", help="Also list where each case came from, which names patients.")
    ] = False,
    device: Device = None,
) -> None:
    """Score versions of the weights on expert labels of patients that they never saw."""
    from pleura.nets.labels import Task
    from pleura.nets.registry import Registry
    from pleura.train import evaluation
    from pleura.train.dataset import DataError, Dataset
    from pleura.train.evaluation import tables
    from pleura.train.source_key import SourceKey

    with refusing():
        registry, dataset = Registry(), Dataset(folder)
        cases = dataset.cases()
        for pattern in _split(patterns):
            if not any(fnmatchcase(case.id, pattern) for case in cases):
                raise DataError(f"{folder} has no case {pattern}; `pleura data list` shows them.")
        cases = [case for case in cases if any(fnmatchcase(case.id, each) for each in _split(patterns) or ["*"])]
        named = {Task.ANATOMY: _split(anatomy), Task.LUNG: _split(lung), Task.EFFUSION: _split(effusion)}
        versions = evaluation.VersionSet.named(registry, named)
        baseline = versions.replaced(registry, map(registry.card, _split(against))) if against else None
        if out:
            _prepare(out)

        with working() as doing:
            run = partial(evaluation.evaluate, dataset, registry=registry, device=device, on_status=doing)
            found = run(cases, versions, stability=stability)
            comparison = None
            if baseline:
                unseen = evaluation.unseen_by_both(cases, versions, baseline)
                comparison = evaluation.compare(found, run(unseen, baseline))

        say(f"Evaluation of {versions}", "bold")
        say("")
        per_case = [table for table in [tables.per_case(found)] if len(table.rows) <= LONGEST_CASE_TABLE]
        for table in (tables.left_out(found), *per_case, tables.summary(found), tables.detection(found)):
            if table.rows:
                show(table)
        if stability:
            show(tables.stability(found))
            show(tables.largest_changes(found))
        if comparison:
            show(tables.compared(comparison))
        sources = SourceKey(folder).table(cases) if with_sources else None
        if sources:
            show(sources)
        if out and found.results:
            from pleura.train.evaluation.report import write_report

            say(f"The report is {write_report(found, comparison, out, sources)}, with its tables beside it as CSV.")
        if not any(result.scores for result in found.results):
            sentence = "No case has a score: that takes expert labels of a patient that the weights never saw."
            if not found.results:
                raise DataError(sentence)
            say(sentence, "yellow", stderr=True)


def _split(values: list[str] | None) -> list[str]:
    return [name.strip() for value in values or () for name in value.split(",") if name.strip()]


def _prepare(out: Path) -> None:
    """Check that the report can be written, before the networks run."""
    require_extra("matplotlib")
    out.mkdir(parents=True, exist_ok=True)
    if not os.access(out, os.W_OK | os.X_OK):
        raise typer.BadParameter(f"{out} is not a folder that you can write to.", param_hint="--out")
