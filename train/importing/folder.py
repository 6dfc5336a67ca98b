"""Finding the cases in a folder, in every supported format."""

from collections.abc import Iterator
from pathlib import Path

from pleura.node.series import find_files, is_volume_file
from pleura.node.series.pictures import is_picture
from pleura.train.importing.dicom import find_in_files
from pleura.train.importing.names import LabelMapping
from pleura.train.importing.pairs import find_pairs
from pleura.train.importing.source_case import Refused, SourceCase


def find_in_folder(root: Path, mapping: LabelMapping) -> Iterator[SourceCase | Refused]:
    with find_files(root) as paths:
        yield from find_pairs(root, paths, mapping)
        rest = [path for path in paths if not is_volume_file(path) and not is_picture(path)]
        yield from find_in_files(rest, mapping, lambda path: str(path.relative_to(root)))
