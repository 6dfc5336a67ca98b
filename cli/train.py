"""`pleura train`: from a recipe and a data set to a version of the weights."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from pleura.cli.terminal import refusing, say
from pleura.cli.torch_options import Device, require_extra

UNSCORED = (
    "This run will have no score: its fold has no expert-labelled patient, or only ones that the parent has seen. "
    "Try another --fold, or add cases."
)


def train(
    recipe: Annotated[str, typer.Argument(help="A TOML file, or a built-in recipe such as smoke or effusion.")],
    data: Annotated[Path | None, typer.Option(help="A data set made by `pleura data import`.")] = None,
    version: Annotated[str | None, typer.Option(help="The new version's name. Default: from the recipe.")] = None,
    parent: Annotated[str | None, typer.Option("--from", help="Fine-tune this version, or `current`.")] = None,
    fold: Annotated[int | None, typer.Option(help="The part of the patients to hold out. Default: 0.")] = None,
    on_all: Annotated[bool, typer.Option("--all", help="Hold nobody out.")] = False,
    cross_validate: Annotated[bool, typer.Option("--cross-validate", help="Each fold, then all patients.")] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="Change the recipe, as in `--set schedule.steps=500`.")
    ] = None,
    runs: Annotated[Path, typer.Option(help="For checkpoints, TensorBoard logs and the cache.")] = Path("runs"),
    device: Device = None,
) -> None:
    """Train a version of the weights. The same command resumes a run that was stopped."""
    if (fold is not None) + on_all + cross_validate > 1:
        raise typer.BadParameter("give only one of --fold, --all and --cross-validate")
    require_extra("tensorboard")
    from pleura.nets.registry import Registry
    from pleura.train.dataset import Dataset
    from pleura.train.launch import train_all, training_device
    from pleura.train.loop import rank
    from pleura.train.recipe import read_recipe
    from pleura.train.run import Run

    with refusing():
        chosen = read_recipe(recipe, settings or ())
        chosen = replace(chosen, parent=parent or chosen.parent)
        dataset, registry = Dataset(data) if data else None, Registry()
        folds = [Run(chosen, dataset, part, registry) for part in range(chosen.data.folds) if cross_validate]
        last = Run(chosen, dataset, None if on_all or cross_validate else fold or 0, registry)
        with training_device(device) as on:
            if dataset and last.fold is not None and not last.scored and not rank():
                say(UNSCORED, "yellow", stderr=True)
            for card in train_all(folds, last, version or f"{Path(recipe).stem}-{last.digest}", runs, on):
                scores = card.metrics.get("cross_validation_dice") or card.metrics["held_out_dice"]
                verdict = "no expert-labelled case was held out"
                if scores:
                    verdict = f"mean Dice {sum(scores.values()) / len(scores):.3f} on {len(scores)} held-out cases"
                typer.echo(f"Registered {card.version}: {verdict}.")
