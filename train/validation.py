"""Choosing among a run's checkpoints by patients that it doesn't learn from."""

from copy import deepcopy
from dataclasses import dataclass
from math import ceil
from statistics import fmean
from typing import Any

import torch

from pleura.train.objective import Objective
from pleura.train.sampler import Sampler

SAMPLES = 64


@dataclass(frozen=True)
class Check:
    loss: float
    dice: float
    """Pooled over the samples."""


class Validation:
    """Scores the same samples at every checkpoint, and remembers the weights with the highest Dice."""

    def __init__(self, sampler: Sampler) -> None:
        self.batches = [sampler.batch(index) for index in range(ceil(SAMPLES / sampler.recipe.schedule.batch))]
        self.best: dict[str, Any] = {"dice": -1.0}

    @torch.no_grad()
    def check(self, objective: Objective, step: int) -> Check:
        losses, shared, total = [], 0, 0
        for batch in self.batches:
            heads = objective.eval().heads(batch.image)
            losses.append(objective.loss_of(heads, batch.mask, batch.side).item())
            found, truth = heads.output[:, :1] > 0, batch.mask > 0.5
            shared += int((found & truth).sum())
            total += int(found.sum() + truth.sum())
        dice = 2 * shared / total if total else 1.0
        if dice >= self.best["dice"]:
            self.best = {"dice": dice, "step": step, "weights": deepcopy(objective.network.state_dict())}
        return Check(fmean(losses), dice)

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state
