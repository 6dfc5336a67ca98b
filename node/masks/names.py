"""Recognises the structure and the side that a mask's name stands for."""

import re
from dataclasses import dataclass

from pleura.nets.labels import Label, Structure
from pleura.node.findings import Side

SIDE_WORDS = dict.fromkeys(("r", "rt", "right"), Side.RIGHT) | dict.fromkeys(("l", "lt", "left"), Side.LEFT)
FILLERS = {"all", "and", "bilat", "bilateral", "both", "combined", "mask", "seg", "sided", "total", "whole"}
STRUCTURE_NAMES = {
    "lung": Structure.LUNG,
    "effusion": Structure.EFFUSION,
    "pleuraleffusion": Structure.EFFUSION,
    "effusionpleural": Structure.EFFUSION,
    "pleuralfluid": Structure.EFFUSION,
    "pneumothorax": Structure.PNEUMOTHORAX,
    "pneumothoraces": Structure.PNEUMOTHORAX,
    "ptx": Structure.PNEUMOTHORAX,
    "pleuralair": Structure.PNEUMOTHORAX,
    "pleuralgas": Structure.PNEUMOTHORAX,
}
"""The words of each known name, joined, without sides and fillers."""


@dataclass(frozen=True)
class Meaning:
    """What a mask shows: a structure, and its side if the mask's name gives one."""

    structure: Structure
    side: Side | None = None

    @property
    def label(self) -> Label:
        """A mask without a side gets the right side's label, as the masks of 2D pictures do."""
        return (self.side or Side.RIGHT).label(self.structure)

    def __str__(self) -> str:
        return f"{self.side} {self.structure}" if self.side else self.structure


def recognise(name: str) -> Meaning | None:
    """Recognise a name if every word of it is known: "Lung_L" and "lungs", but not "Lungs-GTV" or "Left upper lobe"."""
    words = [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\dA-Za-z_]+", name)]
    kept = [word for word in words if word not in SIDE_WORDS and word not in FILLERS]
    singular = [word.removesuffix("s") for word in kept]
    sides = {SIDE_WORDS[word] for word in words if word in SIDE_WORDS}
    structure = STRUCTURE_NAMES.get("".join(kept)) or STRUCTURE_NAMES.get("".join(singular))
    return Meaning(structure, sides.pop() if len(sides) == 1 else None) if structure else None
