"""What one `pleura train` does: a run or a cross-validation, watched, in one process or under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from torch import distributed

from pleura.nets.card import Card
from pleura.nets.model import best_device
from pleura.train.dataset import DataError
from pleura.train.loop import rank
from pleura.train.monitor import monitor
from pleura.train.run import Run

PATIENCE = timedelta(hours=2)
"""The other processes wait while the first scores a fold."""


@contextmanager
def training_device(name: str | None) -> Iterator[torch.device]:
    """This process's device, joined to the others if `torchrun` started it."""
    device = best_device(name)
    torch.set_flush_denormal(True)  # saturated sigmoids make denormal gradients, which slow a CPU manyfold
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def train_all(folds: list[Run], last: Run, version: str, runs: Path, device: torch.device) -> Iterator[Card]:
    """Each of `folds`, and then `last`, whose card carries their scores. Only rank 0 yields the cards."""
    names = [f"{version}-fold{run.fold}" for run in folds]
    for run, name in zip([*folds, last], [*names, version], strict=True):
        if not run.finished_as(name):
            run.registry.check_new_name(name)
    if folds and len({frozenset(case.id for case in run.held_out) for run in folds}) == 1:
        raise DataError("Cross-validation needs patients that the parent never saw, and a recipe with data.experts on.")
    scores: dict[str, float] = {}
    for run, name in zip(folds, names, strict=True):
        if card := _finish(run, name, runs, device):
            scores |= card.metrics["held_out_dice"]
            yield card
    if card := _finish(last, version, runs, device, {"cross_validation_dice": scores} if folds else None):
        yield card


def _finish(
    run: Run, name: str, runs: Path, device: torch.device, metrics: dict[str, Any] | None = None
) -> Card | None:
    """Train, unless the same command has already finished this run."""
    if card := run.finished_as(name):
        return None if rank() else card
    if rank():
        return run.train(name, runs, device)
    preprocessing = run.recipe.preprocessing
    channel = preprocessing.channels - len(preprocessing.context) + preprocessing.context.index(0)
    with monitor(name, runs / name, channel) as watch:
        return run.train(name, runs, device, watch, metrics)
