"""Matching masks to their images by the names of files and folders.

A path's words for "image" and "mask" are dropped, and what remains is its key. A mask with an image's key is a label
map, as in `labels/ID.nii.gz`. One with a further part is the mask of a structure, as in `labels/ID/Lung_L.nii.gz`.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pleura.node.masks.names import recognise
from pleura.node.series import is_volume_file
from pleura.node.series.pictures import is_picture
from pleura.train.dataset import DataError
from pleura.train.importing.mask_files import MaskFile, read_pair
from pleura.train.importing.names import LabelMapping
from pleura.train.importing.source_case import Refused, SourceCase

_IMAGE, _MASK = "image|imaging|img|ct|scan|volume", "label|mask|seg|segmentation|gt|annotation|structure"
IMAGE_WORD, MASK_WORD = (re.compile(rf"(?:{words})s?(?:Tr|Ts)?", re.I) for words in (_IMAGE, _MASK))
IMAGE_ENDING, MASK_ENDING = (re.compile(rf"[._ -](?:{words})s?$", re.I) for words in (_IMAGE, _MASK))

Key = tuple[str, ...]


@dataclass
class _Pair:
    images: list[Path] = field(default_factory=list)
    masks: list[MaskFile] = field(default_factory=list)


def find_pairs(root: Path, paths: Sequence[Path], mapping: LabelMapping) -> Iterator[SourceCase | Refused]:
    description = _nnunet_names(root / "dataset.json")
    mapping = mapping.with_names(description)
    complete = {meaning.structure for value in description if (meaning := mapping.meaning_of_value(value)[1])}
    files = [path.relative_to(root) for path in paths if is_volume_file(path) or is_picture(path)]
    keys = {path: _key(path) for path in files if not any(part.startswith(".") for part in path.parts)}
    pairs: dict[Key, _Pair] = {}
    for path, (key, is_mask) in keys.items():
        if not is_mask:
            pairs.setdefault(key, _Pair()).images.append(path)
    for path, (key, is_mask) in keys.items():
        if is_mask and key in pairs:
            pairs[key].masks.append(MaskFile(path))
        elif is_mask and key[:-1] in pairs:
            pairs[key[:-1]].masks.append(MaskFile(path, key[-1]))
        elif is_mask:
            yield Refused(str(path), "No image has this mask's name.")
    for key in [key for key, pair in pairs.items() if key and not pair.masks]:
        # An unpaired file beside an image is a mask with an unknown name. If ignored, it would be learnt as background.
        if (owner := pairs.get(key[:-1])) and owner.images[0].parent == pairs[key].images[0].parent:
            owner.masks += [MaskFile(path, key[-1]) for path in pairs.pop(key).images]

    endings = Counter(key[-1:] for key in pairs)
    for key, pair in pairs.items():
        origin = str(pair.images[0])
        maps = sorted(str(mask.path) for mask in pair.masks if not mask.structure_name)
        if len(pair.images) > 1:
            yield Refused(origin, f"{pair.images[1]} has the same name, so a mask could be either's; remove one.")
        elif len(maps) > 1:
            yield Refused(origin, f"{maps[0]} and {maps[1]} could each be its labels; remove one.")
        elif not pair.masks:
            yield Refused(origin, "No mask has this image's name.")
        else:
            name = "-".join(key if endings[key[-1:]] > 1 else key[-1:]) or root.resolve().name
            read = partial(read_pair, root, pair.images[0], pair.masks, mapping, complete)
            yield SourceCase(re.sub(r"[^\w.+-]+", "_", name).lstrip(".+-"), name, origin, read)


def _key(path: Path) -> tuple[Key, bool]:
    """The file's key, and whether the file is a mask."""
    stem, folders = re.sub(r"\.\w+(\.gz)?$", "", path.name, flags=re.I), path.parts[:-1]
    among_images = any(map(IMAGE_WORD.fullmatch, folders))
    # "Lung_L" beside an image is a mask. "lung_001" is a case of a lung data set.
    named = not among_images and recognise(stem) and not re.search(r"\d", stem)
    is_mask = bool(named or MASK_ENDING.search(stem) or any(map(MASK_WORD.fullmatch, (*folders, stem))))
    if not is_mask and {"imagesTr", "imagesTs"} & set(folders):
        stem = stem.removesuffix("_0000")  # nnU-Net's number of the channel
    parts = (*folders, IMAGE_ENDING.sub("", MASK_ENDING.sub("", stem)))
    return tuple(part for part in parts if not IMAGE_WORD.fullmatch(part) and not MASK_WORD.fullmatch(part)), is_mask


def _nnunet_names(path: Path) -> dict[int, str]:
    """The name of each value in nnU-Net's dataset.json.

    Version 1 lists names by value, and version 2 values by name. Regions, which join several values, are ignored.
    """
    if not path.is_file():
        return {}
    try:
        entries = [(str(first), str(second)) for first, second in json.loads(path.read_bytes())["labels"].items()]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(f'{path} is not a JSON object with "labels", as nnU-Net has it: {error}') from error
    names = {int(value): name for entry in entries for value, name in (entry, entry[::-1]) if value.isdecimal()}
    if "ignore" in names.values():
        raise DataError(f"{path} has an ignore label, and pleura can't leave part of a scan unlabelled.")
    return names
