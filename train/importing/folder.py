"""The cases in a folder, whichever forms they have."""

from collections.abc import Iterator
from pathlib import Path

from pleura.node.series import find_files, is_volume_file
from pleura.train.importing.dicom import find_in_files
from pleura.train.importing.drawing import Found, Refused
from pleura.train.importing.mask_files import is_picture
from pleura.train.importing.names import Legend
from pleura.train.importing.pairs import find_pairs


def find_in_folder(root: Path, legend: Legend) -> Iterator[Found | Refused]:
    with find_files(root) as paths:
        yield from find_pairs(root, paths, legend)
        rest = [path for path in paths if not is_volume_file(path) and not is_picture(path)]
        yield from find_in_files(rest, legend, lambda path: str(path.relative_to(root)))
