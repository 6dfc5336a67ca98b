"""`python -m bench.papers [DATA]`: train what the papers' tables need, then write the tables and the curves."""

from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from bench.papers import swin
from bench.papers.costs import measure_costs
from bench.papers.page import write_page
from bench.papers.plan import Plan, Size
from bench.papers.published import CHEST_CT, DICE, PICTURE_SETS
from bench.papers.results import COSTS, RUNS, Result, read_lines, write_lines
from bench.papers.runner import Runner
from pleura.cli import app
from pleura.cli.terminal import refusing, say
from pleura.cli.torch_options import Device
from pleura.train.launch import training_device

HERE = Path(__file__).parent


def main(
    data: Annotated[
        Path | None,
        typer.Argument(
            exists=True, file_okay=False, help=f"Holds any of {', '.join(DICE)}. Without it, nothing is trained."
        ),
    ] = None,
    size: Annotated[Size, typer.Option(help="`paper` takes the published networks and schedules.")] = Size.COMPACT,
    budget: Annotated[float, typer.Option(min=0, help="Multiplies the length of every run.")] = 1,
    seeds: Annotated[int, typer.Option(min=1, help="How often each row is trained.")] = 3,
    resnet: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="timm's ResNet-18, for the pretrained rows.")
    ] = None,
    only: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Rerun only this data set.")] = None,
    work: Annotated[Path, typer.Option(help="For the imported data, checkpoints and weights.")] = Path(".bench/papers"),
    results: Annotated[Path, typer.Option(help="For the figures, as JSON lines.")] = HERE / "measured",
    page: Annotated[
        Path, typer.Option(exists=True, dir_okay=False, help="Gets the tables; the curves go beside it.")
    ] = HERE.parents[1] / "docs/papers.md",
    device: Device = None,
) -> None:
    """Rerun both papers' tables. The same command resumes, and data sets that are not rerun keep their figures."""
    with refusing():
        if data:
            names = _names(data, only)
            for name in names:
                _import(data / name, work / "data" / name)
            with training_device(device) as on:
                fresh = _train(Plan(size, budget, seeds, resnet), names, Runner(work, on))
                costs = measure_costs(on)
            before = read_lines(results / RUNS, Result) if (results / RUNS).exists() else []
            write_lines(results / RUNS, [each for each in before if each.data not in names] + fresh)
            write_lines(results / COSTS, costs)
        write_page(page, results)
        say(f"The tables are in {page}.")


def _names(data: Path, only: list[str] | None) -> list[str]:
    found = [name for name in DICE if (data / name).is_dir()]
    if not found or not set(only or ()) <= set(found):
        raise typer.BadParameter(f"Of the folders {', '.join(DICE)}, {data} has {', '.join(found) or 'none'}.")
    names = [name for name in found if not only or name in only]
    if CHEST_CT in names and not (find_spec("monai") and find_spec("einops")):
        raise typer.BadParameter("Swin-UNet needs MONAI: run pip install -c constraints.txt '.[papers]'.")
    return names


def _import(source: Path, dataset: Path) -> None:
    if not dataset.exists():
        partial = dataset.with_suffix(".partial")
        labels = ["--label", "mask=lung"] if source.name in PICTURE_SETS else []
        if status := app(["data", "import", str(source), "--out", str(partial), *labels], standalone_mode=False):
            raise typer.Exit(status)
        partial.rename(dataset)


def _train(plan: Plan, names: list[str], runner: Runner) -> list[Result]:
    swin.register()
    results = []
    for trial in chain.from_iterable(plan.trials(name, runner.finish) for name in names):
        say(str(trial), stderr=True)
        results.append(runner.finish(trial))
    return results


if __name__ == "__main__":
    typer.run(main)
