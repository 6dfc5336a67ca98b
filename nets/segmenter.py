"""Volume to label map: the one inference path, for the node and for evaluation."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from pleura.nets import guided, search
from pleura.nets.anatomy import CONTENTS, Anatomy
from pleura.nets.labels import STRUCTURES, LabelMap, Structure, Task
from pleura.nets.masks import SoftMask
from pleura.nets.model import Model
from pleura.nets.registry import ModelError, Registry
from pleura.nets.search import ProgressCallback
from pleura.nets.streams import in_streams
from pleura.nets.volume import Volume


class Segmenter:
    """Runs one model for each task. The anatomy model runs only if one of the others is guided by it."""

    def __init__(self, models: Sequence[Model]) -> None:
        given = {model.card.structure: model for model in models}
        is_guided = any(model.card.guided for model in models)
        self.models: dict[Task, Model] = {}
        for task in Task:
            if task is Task.ANATOMY and not is_guided:
                continue
            if task not in given:
                raise ModelError(f"No {task} model was given, and the others need one.")
            if given[task].card.preprocessing.spacing_mm is None:
                raise ModelError(f"{given[task].card.version} is not a model of the {task} in CT.")
            self.models[task] = given[task]
        self.device = models[0].device
        self.versions = {task.value: model.card.version for task, model in self.models.items()}

    @classmethod
    def load(
        cls,
        registry: Registry | None = None,
        *,
        anatomy: str | None = None,
        lung: str | None = None,
        effusion: str | None = None,
        device: str | torch.device | None = None,
    ) -> Self:
        """Load the named versions, or else the current ones. The device is CUDA by default, if there is one."""
        registry = registry or Registry()
        cards = registry.select({Task.ANATOMY: anatomy, Task.LUNG: lung, Task.EFFUSION: effusion})
        return cls([Model.load(registry, card.version, device) for card in cards])

    @classmethod
    def load_in_float32(cls) -> Self:
        """The current versions on the CPU, without bfloat16. Faster paths are checked against its answers."""
        registry = Registry()
        return cls([Model(card, registry.weights(card.version), "cpu", float32=True) for card in registry.select({})])

    def __call__(self, volume: Volume, progress: ProgressCallback | None = None) -> LabelMap:
        """Labels on the volume's own grid; all zero if it shows no lung. `progress` gets the share that is done."""
        return label_volume(volume, list(self.models.values()), progress)


@torch.inference_mode()
def label_volume(volume: Volume, models: Sequence[Model], progress: ProgressCallback | None = None) -> LabelMap:
    """Run `models` in order, and paint what they find. The anatomy model draws what no later model does."""
    report = progress or (lambda _: None)
    waiting = list(models)
    masks: list[SoftMask] = []
    if waiting[0].card.structure is Task.ANATOMY:
        anatomy = Anatomy.find(volume, waiting.pop(0))
        drawn_later = {model.card.structure.draws for model in waiting}
        masks += in_streams(anatomy.mask, [each for each in CONTENTS if each not in drawn_later], anatomy.side.device)
        report(1 / len(models))
        together = [model for model in waiting if model.card.guided]
        masks += guided.draw(volume, together, anatomy, _within(report, 1, len(together), len(models)))
        waiting = [model for model in waiting if not model.card.guided]
    for done, model in enumerate(waiting, len(models) - len(waiting)):
        lungs_sought = any(other.card.structure is Task.LUNG and other is not model for other in models)
        lungs = [mask for mask in masks if mask.structure is Structure.LUNG] if lungs_sought else None
        masks.append(search.draw(volume, model, lungs, _within(report, done, 1, len(models))))
    report(1)
    labels: LabelMap = np.zeros(volume.hu.shape, np.uint8)
    for mask in sorted(masks, key=lambda mask: STRUCTURES[mask.structure].layer):
        mask.paint(labels)
    return labels


def _within(report: ProgressCallback, done: int, running: int, count: int) -> ProgressCallback:
    """Turns the progress of the models that are running into that of all `count`."""
    return lambda share: report((done + running * share) / count)
