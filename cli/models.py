"""`pleura models`: the versions of the weights, and which of them the node uses."""

from __future__ import annotations

import json
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pleura.cli.terminal import refusing, say, show, working
from pleura.cli.torch_options import Device
from pleura.train.table import ReportTable

if TYPE_CHECKING:
    from pleura.nets.labels import Task
    from pleura.nets.registry import Registry

models = typer.Typer(help="List, import, export, try, promote and roll back the weights.", no_args_is_help=True)
Version = Annotated[str, typer.Argument(metavar="VERSION")]


class TaskName(StrEnum):
    """The members of `Task`, repeated here because importing it loads NumPy and would slow down `--help`."""

    ANATOMY = "anatomy"
    LUNG = "lung"
    EFFUSION = "effusion"


@models.command("list")
def list_versions() -> None:
    """List every version, oldest first."""
    from pleura.nets.registry import SHIPPED, Registry

    with refusing():
        registry = Registry()
        cards = registry.cards()
        current = {_current_version(registry, task) for task in sorted({card.structure for card in cards})}
        candidates = registry.candidates()
        rows: list[list[str | int]] = []
        for card in cards:
            marks = {
                "current": card.version in current,
                "candidate": card.version in candidates,
                "shipped": registry.path(card.version).parent == SHIPPED,
                "guided": card.guided,
                "2D pictures": card.preprocessing.spacing_mm is None,
            }
            about = ", ".join(mark for mark, holds in marks.items() if holds)
            rows.append(
                [card.version, card.structure, card.created[:10], len(card.data.patients), card.parent or "", about]
            )
        columns = ("Version", "Structure", "Created", "Patients", "Parent", "")
        show(ReportTable("Versions", columns, rows, f"Yours are kept in {registry.folder}."))


def _current_version(registry: Registry, task: Task) -> str | None:
    """A task without a usable current version gets a warning, so that the other versions can still be looked at."""
    from pleura.nets.registry import ModelError

    try:
        return registry.current(task).version
    except ModelError as error:
        say(str(error), "yellow", stderr=True)
        return None


@models.command("show")
def show_version(
    version: Version, as_json: Annotated[bool, typer.Option("--json", help="Print the card as it is stored.")] = False
) -> None:
    """Print a version's card, and check its weights against their checksum."""
    from pleura.nets.registry import Registry

    with refusing():
        registry = Registry()
        card, weights = registry.card(version), registry.weights(version)
        if as_json:
            typer.echo(card.to_json(), nl=False)
            return
        sources = (
            f"{name or 'unnamed'} ({licence or 'no licence given'})" for name, licence in card.data.sources.items()
        )
        current = _current_version(registry, card.structure) == version
        facts = {
            "Structure": card.structure + ", guided by the anatomy model" * card.guided + ", current" * current,
            "Created": card.created,
            "Commit": card.commit or "not known",
            "Fine-tuned from": card.parent or "nothing",
            "Architecture": json.dumps(card.architecture),
            "Preprocessing": json.dumps(vars(card.preprocessing)),
            "Recipe": json.dumps(card.recipe),
            "Patients": str(len(card.data.patients)),
            "Data": "; ".join(sources),
            "Terms": card.terms,
            "Fingerprint": card.data.fingerprint,
            "Metrics": json.dumps(card.metrics),
            "Weights": f"{len(weights) / 2**20:.1f} MiB in {registry.path(version)}",
            "SHA-256": f"{card.sha256} (verified)",
        }
        for name, fact in {"Version": version, **facts}.items():
            say(f"{name:<16} {fact}")


@models.command("import")
def import_version(
    folder: Annotated[
        Path, typer.Argument(exists=True, file_okay=False, help="It holds card.json and weights.safetensors.")
    ],
    name: Annotated[str | None, typer.Option(help="Another name than the card's.")] = None,
) -> None:
    """Add a version that was trained elsewhere. It is not used until it is promoted."""
    from pleura.nets.model import load_network
    from pleura.nets.registry import Registry, read_card, read_weights

    with refusing():
        registry, card, weights = Registry(), read_card(folder), read_weights(folder)
        card = replace(card, version=name or card.version)
        if card.version in registry and registry.card(card.version) == card:
            registry.weights(card.version)
            say(f"{card.version} is already here.")
            return
        load_network(card, weights)
        registry.add(card, weights)
        say(f"Imported {card.version}. Compare and use it with `pleura models promote {card.version} --on DATASET`.")


@models.command()
def export(
    version: Version, folder: Annotated[Path, typer.Argument(file_okay=False, help="Where to write it.")]
) -> None:
    """Write a copy to give to others, without the card's list of patients."""
    from pleura.nets.registry import Registry

    with refusing():
        Registry().export(version, folder)
        say(f"Wrote {version} to {folder}. Others add it with `pleura models import`.")


@models.command("try")
def try_versions(
    versions: Annotated[
        list[str] | None, typer.Argument(metavar="VERSION...", help="At most one for each task.")
    ] = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the trial. Its figures stay.")] = False,
) -> None:
    """Have the node run these versions silently beside the current ones, for the Quality page to compare."""
    from pleura.nets.model import load_network
    from pleura.nets.registry import ModelError, Registry

    if stop == bool(versions):
        raise typer.BadParameter("Name the versions to try, or give --stop.")
    with refusing():
        registry = Registry()
        if not versions:
            registry.set_candidates([])
            say("The node tries no candidate now.")
            return
        cards = {card.structure: card for card in map(registry.card, versions)}
        if len(cards) < len(set(versions)):
            raise ModelError("Two of these versions are for the same task; try one after the other.")
        for card in cards.values():
            if card.preprocessing.spacing_mm is None:
                raise ModelError(f"{card.version} was trained on 2D pictures, so the node can't run it on CT.")
            load_network(card, registry.weights(card.version))
        if registry.select({task: card.version for task, card in cards.items()}) == registry.select({}):
            raise ModelError("The node would run the same versions as it does now; name another.")
        registry.set_candidates(versions)
        say(f"The node now tries {' and '.join(versions)} whenever it is idle; see its Quality page.")


@models.command()
def promote(
    version: Version,
    on: Annotated[
        Path | None,
        typer.Option(metavar="DATASET", exists=True, file_okay=False, help="Compare it with the current version here."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Promote it without comparing.")] = False,
    device: Device = None,
) -> None:
    """Make a version the one that the node uses, if enough patients show that it is no worse than the current one."""
    from pleura.nets.model import load_network
    from pleura.nets.registry import Registry

    with refusing():
        registry = Registry()
        card = registry.card(version)
        # --force never reads the current version, so that it can replace one that is damaged or gone.
        current = None if force else registry.current(card.structure).version
        if version == current:
            say(f"{version} is the current {card.structure} version already.")
            return
        load_network(card, registry.weights(version))
        if card.preprocessing.spacing_mm and current:  # The registry refuses a version for pictures itself.
            _require_no_worse(version, current, on, device)
        registry.promote(version)
        say(f"{version} is now the {card.structure} version. To undo that: pleura models rollback {card.structure}")


def _require_no_worse(version: str, current: str, folder: Path | None, device: str | None) -> None:
    from pleura.nets.registry import ModelError, Registry
    from pleura.train.dataset import Dataset
    from pleura.train.evaluation import check_promotion, tables

    if not folder:
        raise ModelError(
            f"There are no cases on which to compare {version} with {current}; "
            "give --on DATASET, with expert labels of patients that neither saw, or use --force."
        )
    with working() as doing:
        check = check_promotion(Registry(), version, Dataset(folder), device=device, on_status=doing)
    show(tables.compared(check.comparison))
    objections = {
        f"{version} is worse than {current}": check.regressions,
        f"There is too little evidence that {version} is as good as {current}": check.missing,
    }
    if stated := [f"{objection} ({'; '.join(causes)})." for objection, causes in objections.items() if causes]:
        raise ModelError(f"{' '.join(stated)} To promote it all the same, use --force.")


@models.command()
def rollback(task: TaskName) -> None:
    """Undo the last promotion of an anatomy, a lung or an effusion version."""
    from pleura.nets.labels import Task
    from pleura.nets.registry import Registry

    with refusing():
        say(f"{Registry().rollback(Task(task)).version} is the {task} version again.")
