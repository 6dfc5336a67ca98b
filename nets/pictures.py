"""Picture to lung mask, by a version that was trained on 2D pictures such as chest X-rays."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from pleura.nets.labels import Task
from pleura.nets.model import Model
from pleura.nets.registry import ModelError, Registry


class PictureSegmenter:
    """The version's card gives the size and the window at which its network sees a picture."""

    def __init__(self, model: Model) -> None:
        card = model.card
        if card.structure is not Task.LUNG or card.preprocessing.spacing_mm is not None:
            raise ModelError(f"{card.version} is not a model of the lungs in 2D pictures; name one that is.")
        self.model, self.versions = model, {Task.LUNG.value: card.version}

    @classmethod
    def load(cls, lung: str, registry: Registry | None = None, *, device: str | torch.device | None = None) -> Self:
        return cls(Model.load(registry or Registry(), lung, device))

    def __call__(self, pixels: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Take grey levels as (rows, columns), in which bone is bright, and return True where either lung is."""
        if pixels.ndim != 2 or pixels.dtype != np.uint8:
            raise ValueError(f"A picture must be uint8 (rows, columns), and this is {pixels.dtype} {pixels.shape}.")
        return self.model.segment_picture(torch.from_numpy(pixels.copy())).numpy()
