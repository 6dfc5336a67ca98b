"""Which runs make the tables."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

from bench.papers.published import (
    CHEST_CT,
    EFFUSION_ROWS,
    LUNG_CT,
    LUNG_ROWS,
    MONTGOMERY,
    MSDC_AM,
    PRETRAINED,
    PRETRAINED_ROWS,
    UNET,
)
from bench.papers.results import Result, Stage
from bench.papers.runner import Trial
from pleura.train.recipe import Recipe, read_recipe

RECIPES = Path(__file__).with_name("recipes")
PICTURES = str(RECIPES / "pictures.toml")
LONGER = {LUNG_CT: 3, MONTGOMERY: 6}
"""How many times longer than in the ablation the best network is trained."""
FOLDS = {LUNG_CT: 5}


class Size(StrEnum):
    COMPACT = "compact"
    PAPER = "paper"


@dataclass(frozen=True)
class Plan:
    size: Size
    budget: float
    """What every run's steps or epochs are multiplied by."""
    seeds: int
    resnet: Path | None = None
    """ResNet-18's weights. Without them the pretrained rows are left out, as they are at the published size."""

    def trials(self, data: str, finish: Callable[[Trial], Result]) -> Iterator[Trial]:
        """For the data set of this name."""
        if data == CHEST_CT:
            yield from (
                each for seed in range(self.seeds) for row in EFFUSION_ROWS for each in self.effusion(row, seed)
            )
            return
        yield from (self.lung(data, row, seed) for seed in range(self.seeds) for row in self._lung_rows)
        yield from (self.lung(data, row, fold=fold) for fold in range(1, FOLDS.get(data, 1)) for row in (UNET, MSDC_AM))
        if data in LONGER and self.size == Size.COMPACT:
            yield from self.best_effort(data, finish)

    def lung(self, data: str, row: str, seed: int = 0, fold: int = 0) -> Trial:
        published = "paper-msdc-am" if data == LUNG_CT else "paper-msdc-am-xray"
        recipe = self._recipe(published if self.size == Size.PAPER else PICTURES, self._lung_rows[row], seed)
        weights = str(self.resnet) if row in PRETRAINED_ROWS else None
        return Trial(data, row, Stage.TABLE, replace(recipe, encoder_weights=weights), fold)

    def best_effort(self, data: str, finish: Callable[[Trial], Result]) -> Iterator[Trial]:
        """MSDC-AM U-Net for longer, pretrained if the ablation's validation cases did better so."""

        def validation_dice(row: str) -> float:
            return sum(finish(self.lung(data, row, seed)).validation_dice or 0 for seed in range(self.seeds))

        row = max(self._lung_rows.keys() & {MSDC_AM, PRETRAINED[MSDC_AM]}, key=lambda row: (validation_dice(row), row))
        recipe = _lengthened(self.lung(data, row).recipe, LONGER[data])
        yield from (Trial(data, row, Stage.BEST, recipe, fold) for fold in range(FOLDS.get(data, 1)))

    @property
    def _lung_rows(self) -> dict[str, dict[str, Any]]:
        return LUNG_ROWS | (PRETRAINED_ROWS if self.resnet and self.size == Size.COMPACT else {})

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
