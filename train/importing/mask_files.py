"""Reading an image and its masks: NIfTI and NRRD volumes, or 2D pictures."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nrrd
import numpy as np
from numpy.typing import NDArray

from pleura.nets.labels import LabelMap, Structure
from pleura.nets.volume import Grid
from pleura.node.masks.names import Meaning
from pleura.node.masks.placement import mask_mismatch, place
from pleura.node.refusal import Refusal
from pleura.node.series import read_grid_file, read_volume
from pleura.node.series.pictures import is_picture, read_picture, stored_picture
from pleura.train.importing.names import LabelMapping
from pleura.train.importing.source_case import LabelledImage, MaskSet

ANY_MASK = "mask"
"""`--label mask=lung` says that every mask file is one structure, which is thresholded at half its greatest value."""
MOST_VALUES = 255


@dataclass(frozen=True)
class MaskFile:
    path: Path
    structure_name: str | None = None
    """The structure that the file is named after, or None if the file is a label map."""


def read_pair(
    root: Path, image: Path, masks: Sequence[MaskFile], mapping: LabelMapping, complete: set[Structure]
) -> LabelledImage:
    grid: Grid | None = None
    if is_picture(image):
        values = read_picture(root / image).pixels[None].astype(np.int16)
    else:
        volume = read_volume(root / image)
        values, grid = volume.hu, volume.grid
    mask_set = MaskSet(complete=complete)
    for mask in masks:
        if mask.structure_name and not mapping.meaning_of_name(mask.structure_name):
            mask_set.others.append(mask.structure_name)
            continue
        if is_picture(mask.path) != is_picture(image):
            raise mask_mismatch(str(mask.path), "one is a picture and the other a volume")
        with _prefixing_refusals(mask.path):
            stored, own = read_grid_file(root / mask.path) if grid else (_read_mask(root / mask.path), None)
            codes, meanings = _decode(stored, mask, mapping.with_names(_segment_names(root / mask.path)), mask_set)
        if grid and own:
            codes = place(codes, own, grid, str(mask.path))
        elif codes.shape != values.shape:
            raise mask_mismatch(
                str(mask.path), "it has {2} × {1} pixels, and the image {5} × {4}".format(*codes.shape, *values.shape)
            )
        for code, meaning in enumerate(meanings, 1):
            mask_set.add(meaning, codes == code)
    return LabelledImage(values, grid, mask_set)


@contextmanager
def _prefixing_refusals(path: Path) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{path}: {refusal}") from refusal


def _decode(
    stored: NDArray, mask: MaskFile, mapping: LabelMapping, mask_set: MaskSet
) -> tuple[LabelMap, list[Meaning]]:
    """Renumber the mask from 1, and return it with the meaning of each number."""
    if name := mask.structure_name or (ANY_MASK if ANY_MASK in mapping.rules else None):
        top = np.nanmax(stored)
        if 1 < top < 128 and ((stored > 0) & (stored < top)).any():
            raise Refusal("It has several labels, and not one structure; give --label VALUE=MEANING for each.")
        meaning = mapping.meaning_of_name(name)
        return (stored > top / 2).astype(np.uint8, order="C"), [meaning] if meaning else []
    present = sorted({value for plane in stored for value in np.unique(plane[plane != 0]).tolist()})
    if len(present) > MOST_VALUES or not np.allclose(present, np.rint(present), rtol=0, atol=0.01):
        raise Refusal(f"Its values are not labels; if it is one soft mask, give --label {ANY_MASK}=lung or the like.")
    codes = np.zeros(stored.shape, np.uint8)
    meanings: list[Meaning] = []
    for value in filter(round, present):
        name, meaning = mapping.meaning_of_value(round(value))
        if meaning:
            meanings.append(meaning)
            codes[stored == value] = len(meanings)
        else:
            mask_set.others.append(name)
    return codes, meanings


def _segment_names(path: Path) -> dict[int, str]:
    """The name of each value, which 3D Slicer stores in the header of a .seg.nrrd."""
    header = nrrd.read_header(str(path)) if path.suffix.lower() in (".nrrd", ".nhdr") else {}
    segments = (match[1] for key in header if (match := re.fullmatch(r"(Segment\d+)_LabelValue", key)))
    values = {segment: header[f"{segment}_LabelValue"] for segment in segments}
    return {
        int(value): str(header.get(f"{segment}_Name", segment))
        for segment, value in values.items()
        if value.isdecimal()
    }


def _read_mask(path: Path) -> NDArray:
    return stored_picture(path, palette_indices=True)[None]
