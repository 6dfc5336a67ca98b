"""What every kind of source hands to the importer."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pleura.nets.labels import Structure
from pleura.nets.volume import Grid
from pleura.node.refusal import Refusal
from pleura.train.importing.names import Meaning

Mask = NDArray[np.bool_]


@dataclass
class Drawing:
    """All that is drawn on one scan, on the scan's grid."""

    masks: dict[Meaning, Mask] = field(default_factory=dict)
    """None is empty."""
    automatic: set[Structure] = field(default_factory=set)
    """Structures that the files say a program drew."""
    complete: set[Structure] = field(default_factory=set)
    """Structures that the source labels in every case, so that nothing drawn means none there."""
    others: list[str] = field(default_factory=list)
    """The names of structures that are neither lung nor fluid."""
    notes: list[str] = field(default_factory=list)

    def add(self, meaning: Meaning, mask: Mask) -> None:
        if mask.any():
            self.masks[meaning] = self.masks[meaning] | mask if meaning in self.masks else mask

    def take(self, structure: Structure, other: "Drawing") -> None:
        """Replace a structure with the one that a person drew in `other`."""
        self.masks = {meaning: mask for meaning, mask in self.masks.items() if meaning.structure != structure}
        self.masks |= {meaning: mask for meaning, mask in other.masks.items() if meaning.structure == structure}
        self.automatic.discard(structure)

    @property
    def structures(self) -> set[Structure]:
        return {meaning.structure for meaning in self.masks}


@dataclass(frozen=True, eq=False)
class Labelled:
    values: NDArray[np.int16]
    grid: Grid | None
    """None for a picture."""
    drawing: Drawing


@dataclass(frozen=True)
class Found:
    """A case that is known from names and headers, and not yet read."""

    id: str
    identity: str
    """Its id in a manifest, and its patient unless the manifest names another. It is never stored or shown."""
    origin: str
    """Where the user can find it."""
    read: Callable[[], Labelled]
    """Raises Refusal."""


@dataclass(frozen=True)
class Refused:
    origin: str
    reason: str


def misfit(name: str, cause: str) -> Refusal:
    return Refusal(f"The mask {name} doesn't fit its image: {cause}; export both again from one viewer.")
