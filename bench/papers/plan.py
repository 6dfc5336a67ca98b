"""Which runs make the tables, in the order of their importance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from bench.papers.published import (
    CHEST_CT,
    DBIF,
    EFFUSION_ROWS,
    LUNG_CT,
    LUNG_ROWS,
    MONTGOMERY,
    MSDC_AM,
    PICTURE_SETS,
    UNET,
)
from bench.papers.results import Result, Stage
from bench.papers.runner import Trial
from pleura.train.recipe import Recipe, read_recipe

RECIPES = Path(__file__).with_name("recipes")
PICTURES = str(RECIPES / "pictures.toml")
FINER = (
    ("preprocessing.picture_size = 192", "schedule = {fields = [[160, 160]], steps = 160}"),
    ("preprocessing.picture_size = 256",),
)
"""Rivals of the tables' setting. Each learns from as many pixels as that does."""
LONGER = {LUNG_CT: 3, MONTGOMERY: 8}
"""How many times longer the best setting is then trained."""


class Size(StrEnum):
    COMPACT = "compact"
    PAPER = "paper"


@dataclass(frozen=True)
class Plan:
    size: Size
    budget: float
    """What every run's steps or epochs are multiplied by."""
    seeds: int

    def trials(self, names: list[str], finish: Callable[[Trial], Result]) -> Iterator[Trial]:
        """For the data sets of these names."""
        pictures = [name for name in names if name in PICTURE_SETS]
        yield from (self.lung(data, row) for data in pictures for row in LUNG_ROWS)
        if CHEST_CT in names:
            yield from (trial for row in EFFUSION_ROWS for trial in self.effusion(row))
        for data in pictures:
            if data in LONGER and self.size == Size.COMPACT:
                yield from self.best_effort(data, finish)
        if LUNG_CT in names:
            yield from (self.lung(LUNG_CT, row, fold=fold) for fold in range(1, 5) for row in (UNET, MSDC_AM))
        for seed in range(1, self.seeds):
            yield from (self.lung(data, row, seed) for data in pictures for row in (UNET, MSDC_AM))
            if CHEST_CT in names:
                yield from (trial for row in (UNET, DBIF) for trial in self.effusion(row, seed))

    def lung(self, data: str, row: str, seed: int = 0, fold: int = 0) -> Trial:
        published = "paper-msdc-am" if data == LUNG_CT else "paper-msdc-am-xray"
        name = published if self.size == Size.PAPER else PICTURES
        return Trial(data, row, Stage.TABLE, self._recipe(name, LUNG_ROWS[row], seed), fold)

    def best_effort(self, data: str, finish: Callable[[Trial], Result]) -> Iterator[Trial]:
        """Only the last of these is scored on the test split."""
        recipes = [self._recipe(PICTURES, LUNG_ROWS[MSDC_AM], 0, *overrides) for overrides in FINER]
        rivals = [Trial(data, MSDC_AM, Stage.SEARCH, recipe, tested=False) for recipe in recipes]
        yield from rivals
        best = max([self.lung(data, MSDC_AM), *rivals], key=lambda trial: finish(trial).validation_dice or 0).recipe
        best = replace(best, schedule=replace(best.schedule, checkpoint_steps=100))
        yield Trial(data, MSDC_AM, Stage.BEST, _lengthened(best, LONGER[data]))

    def effusion(self, row: str, seed: int = 0) -> Iterator[Trial]:
        network, base = EFFUSION_ROWS[row], None
        if self.size == Size.PAPER:
            recipe = self._recipe("paper-dbif", network, seed, "data.folds = 3")
        else:
            if row == UNET:  # as wide and as deep as the nested networks
                network = network | {"widths": (16, 32, 64, 96)}
            first = self._recipe(str(RECIPES / "simulated.toml"), network, seed)
            yield (base := Trial(CHEST_CT, row, Stage.SIMULATED, first, tested=False))
            recipe = self._recipe(str(RECIPES / "fine-tuned.toml"), network, seed)
        for fold in range(recipe.data.folds):
            yield Trial(CHEST_CT, row, Stage.TABLE, recipe, fold, after=base)

    def _recipe(self, name: str, network: dict[str, Any], seed: int, *overrides: str) -> Recipe:
        recipe = replace(read_recipe(name, overrides), network=network | {"size": self.size.value}, seed=seed)
        return _lengthened(recipe, self.budget)


def _lengthened(recipe: Recipe, times: float) -> Recipe:
    length = "steps" if recipe.schedule.steps else "epochs"
    scaled: dict[str, Any] = {length: max(round(times * getattr(recipe.schedule, length)), 1)}
    return replace(recipe, schedule=replace(recipe.schedule, **scaled))
