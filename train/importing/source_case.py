"""The form in which every kind of source gives its cases to the importer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from pleura.nets.labels import REPORTED, STRUCTURES, Structure
from pleura.nets.volume import Grid
from pleura.node.masks.names import Meaning
from pleura.node.masks.placement import Mask

PAINT_ORDER = sorted(REPORTED, key=lambda structure: STRUCTURES[structure].layer)
"""Where masks overlap, the later structure gets the voxel, as in the node's own results."""


@dataclass
class MaskSet:
    """All the masks of one scan, on the scan's grid."""

    masks: dict[Meaning, Mask] = field(default_factory=dict)
    """Empty masks are left out."""
    automatic: set[Structure] = field(default_factory=set)
    """The structures that a program drew, according to the files."""
    complete: set[Structure] = field(default_factory=set)
    """The structures that the source labels in every case. A case without such a mask is free of that structure."""
    others: list[str] = field(default_factory=list)
    """The names of the masks that were left out because pleura does not segment what they show."""
    notes: list[str] = field(default_factory=list)

    def add(self, meaning: Meaning, mask: Mask) -> None:
        if mask.any():
            self.masks[meaning] = self.masks[meaning] | mask if meaning in self.masks else mask

    def replace_structure(self, structure: Structure, other: "MaskSet") -> None:
        """Replace a structure with the one that a person drew in `other`."""
        self.masks = {meaning: mask for meaning, mask in self.masks.items() if meaning.structure != structure}
        self.masks |= {meaning: mask for meaning, mask in other.masks.items() if meaning.structure == structure}
        self.automatic.discard(structure)

    @property
    def structures(self) -> set[Structure]:
        return {meaning.structure for meaning in self.masks}


@dataclass(frozen=True, eq=False)
class LabelledImage:
    values: NDArray[np.int16]
    grid: Grid | None
    """None for a 2D picture."""
    mask_set: MaskSet


@dataclass(frozen=True)
class SourceCase:
    """A case that was found by file names and headers. Its voxels are not read until `read` is called."""

    id: str
    identity: str
    """The file name or Patient ID by which a manifest lists the case. The data set never stores it.

    It also identifies the patient, unless the manifest names another.
    """
    origin: str
    """The file or series that the case came from, for messages."""
    read: Callable[[], LabelledImage]
    """Reads the image and its masks, and raises `Refusal` if they can't be used."""
    header_values: Mapping[str, str] = field(default_factory=dict)
    """What identifies a DICOM case's patient, study and series, for the private key."""
    patient_key: str | None = None
    """The key that the data set already has for this patient, where the source knows it."""


@dataclass(frozen=True)
class Refused:
    """A case or file that can't be imported."""

    origin: str
    reason: str
