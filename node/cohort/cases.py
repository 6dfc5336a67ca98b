"""A case is what gets a row in the table: the DICOM files of one study, a volume file or a picture."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from pathlib import Path
from typing import Self

from pleura.node.grouping import grouped
from pleura.node.series.discovery import study_key
from pleura.node.series.files import unpack
from pleura.node.series.pictures import is_picture
from pleura.node.series.volume_files import files_of_volume, is_volume_file

OTHER_FORMATS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar", ".dcm.gz", ".mha", ".mhd", ".hdr")


class Kind(Enum):
    DICOM = auto()
    VOLUME = auto()
    PICTURE = auto()
    ZIP = auto()
    """A zip stands for the cases in it until it is unpacked."""
    OTHER_FORMAT = auto()
    """A file that may well hold a scan, so that the user must learn that it was not read."""
    NOTHING = auto()
    """An input in which no case was found."""


REFUSALS = {
    Kind.OTHER_FORMAT: "pleura doesn't read this format; unpack it if it is an archive, or else convert it to NIfTI.",
    Kind.NOTHING: "No DICOM images, NIfTI or NRRD volumes, or pictures were found there.",
}


@dataclass(frozen=True)
class Case:
    id: str
    """It is the same on every run."""
    kind: Kind
    paths: tuple[Path, ...]
    source: str
    """The file or folder that holds the case, spelt as the input was."""
    stamp: str
    """A digest of the files' names, sizes and times of change."""
    count_in_zip: int = 1
    """How many cases its zip holds."""
    names_in_zip: Mapping[Path, Path] = field(default_factory=dict, repr=False)
    """For each unpacked file, the zip's path followed by the file's name in it."""

    @classmethod
    def of(cls, case_id: str, kind: Kind, paths: Sequence[Path]) -> Self:
        stamp = _stamp(files_of_volume(paths[0]) if kind is Kind.VOLUME else paths)
        return cls(case_id, kind, tuple(paths), common_path(paths), stamp)

    def as_given(self, paths: Iterable[Path]) -> tuple[Path, ...]:
        """Name some of the case's files as the user knows them, and not by their temporary copies."""
        return tuple(self.names_in_zip.get(path, path) for path in paths)

    def id_in_zip(self, index: int) -> str:
        return f"{self.id}/{index}"


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def common_path(paths: Sequence[Path]) -> str:
    """Return the one file, or else the nearest folder that holds all the files."""
    places = {path.parent for path in paths} if len(paths) > 1 else set(paths)
    if len({place.is_absolute() for place in places}) > 1:
        places = {place.absolute() for place in places}
    return os.path.commonpath(list(places)) or "."


def absolute(path: Path) -> str:
    """Links are not resolved, since a cohort's links often name its cases."""
    return os.path.normpath(path.absolute())


def id_of_file(path: Path) -> str:
    return digest(absolute(path))


def identify(path: Path, *, open_zips: bool = True) -> tuple[str, Kind] | None:
    """Return the ID and the kind of the case that a file belongs to, or None if the file is of no use."""
    if path.name.startswith("._"):  # macOS keeps a file's attributes under its name with this before it.
        return None
    if is_volume_file(path):
        return id_of_file(path), Kind.VOLUME
    if is_picture(path):
        return id_of_file(path), Kind.PICTURE
    if open_zips and path.suffix.lower() == ".zip":
        return id_of_file(path), Kind.ZIP
    if (key := study_key(path)) is not None:
        return digest(key), Kind.DICOM
    return (id_of_file(path), Kind.OTHER_FORMAT) if path.name.lower().endswith(OTHER_FORMATS) else None


def cases_in_zip(archive: Case, scratch: Path, *, pictures: bool) -> list[Case]:
    """Unpack a zip into `scratch`, and return at least one case. Raises Refusal if it can't be unpacked."""
    names = {path: Path(f"{archive.source}/{name}") for path, name in unpack(archive.paths[0], scratch).items()}
    groups = grouped(names, lambda path: identify(path, open_zips=False))
    found = [(key[1], tuple(paths)) for key, paths in groups.items() if key]
    wanted = [(kind, paths) for kind, paths in found if pictures or kind is not Kind.PICTURE]
    wanted = wanted or [(Kind.PICTURE if found else Kind.NOTHING, archive.paths)]
    shared = replace(archive, count_in_zip=len(wanted), names_in_zip=names)
    return [
        replace(shared, id=archive.id_in_zip(index), kind=kind, paths=paths, source=source)
        for index, (kind, paths) in enumerate(wanted)
        for source in [common_path(shared.as_given(paths)) if len(wanted) > 1 else archive.source]
    ]


def _stamp(paths: Iterable[Path]) -> str:
    states = []
    for path in paths:
        with suppress(OSError):  # Reading the file will report this.
            status = path.stat()
            states.append((absolute(path), status.st_size, status.st_mtime_ns))
    return digest(sorted(states))
