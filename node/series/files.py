"""Lists the files of an input, which is a folder, a zip, a CD's DICOMDIR or a single file."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from zipfile import ZipInfo

from pleura.node.refusal import Refusal
from pleura.node.series import limits
from pleura.node.series.zip_reader import DamagedZip, ZipReader, is_zip, open_zip


@contextmanager
def find_files(source: Path) -> Iterator[list[Path]]:
    """List every file in `source`. A zip is unpacked into a temporary folder, which is deleted on exit."""
    if folder := folder_of(source):
        yield list(walk(folder))
    elif is_zip_input(source):
        with tempfile.TemporaryDirectory(prefix="pleura-") as scratch:
            yield list(unpack(source, Path(scratch)))
    else:
        yield [source]


def folder_of(source: Path) -> Path | None:
    """Return the folder that an input stands for, or None if it is a file of its own."""
    if source.is_dir():
        return source
    # The index of a CD is often stale, and its file names are in another case than the mounted disc's.
    return source.parent if source.name.upper() == "DICOMDIR" else None


def is_zip_input(source: Path) -> bool:
    return source.suffix.lower() == ".zip" or (os.access(source, os.R_OK) and is_zip(source))


def natural_order(name: str) -> str:
    """Return a sort key by which IM9 comes before IM10, so that numbered files keep the order they were written in."""
    return re.sub(r"0*([0-9]+)", lambda number: f"{len(number[1]):03}{number[1]}", name)


def walk(root: Path) -> Iterator[Path]:
    """Yield the files under `root`. Links are followed, as research folders use them, but no folder is read twice."""
    entered = {root.resolve()}
    unlisted: list[OSError] = []
    for parent, folders, names in os.walk(root, onerror=unlisted.append, followlinks=True):
        targets = {Path(parent, name).resolve(): name for name in sorted(folders, key=natural_order)}
        folders[:] = [name for target, name in targets.items() if target not in entered]
        entered.update(targets)
        paths = (Path(parent, name) for name in sorted(names, key=natural_order))
        yield from (path for path in paths if path.is_file() or not path.exists())
    # A broken link, or a folder that can't be listed, is yielded like a file, so that opening it reports the cause.
    yield from (Path(error.filename) for error in unlisted)


def unpack(source: Path, scratch: Path) -> dict[Path, str]:
    """Unpack a zip into `scratch`, and return each file's path there with its name in the zip."""
    with open_zip(source) as archive:
        if archive.unpacked_bytes > shutil.disk_usage(scratch).free:
            raise Refusal(
                f"The zip expands to {archive.unpacked_bytes / limits.GIB:.1f} GiB, more than the temporary folder "
                "has free; unpack it and give the folder, or set TMPDIR."
            )
        paths = _destinations(archive.members, scratch)
        members = zip(archive.members, paths, strict=True)
        return {_extract(archive, member, path): member.filename for member, path in members}


def _destinations(members: list[ZipInfo], scratch: Path) -> list[Path]:
    """Number the folders and files, so that no member escapes `scratch` or overwrites another."""
    folders: dict[PurePosixPath, int] = {}
    names = [PurePosixPath(member.filename.replace("\\", "/")) for member in members]
    return [
        scratch / str(folders.setdefault(name.parent, len(folders))) / f"{index}-{name.name[-48:]}"
        for index, name in enumerate(names)
    ]


def _extract(archive: ZipReader, member: ZipInfo, path: Path) -> Path:
    """Write one member to disk and return its path.

    A damaged member becomes a truncated .dcm file. It is then reported as any damaged image is, even if none of it
    could be read, and the zip's other series are still analysed.
    """
    path.parent.mkdir(exist_ok=True)
    try:
        with path.open("wb") as file:
            file.writelines(archive.chunks(member))
    except DamagedZip:
        os.truncate(path, path.stat().st_size // 2)
        return path.rename(f"{path}.dcm")
    return path
