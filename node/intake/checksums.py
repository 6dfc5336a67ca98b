"""Finds the files in the spool that the disk has damaged or lost.

An image is named by its SHA-256. A folder of results lists its files' checksums as `sha256sum` would.
"""

import errno
import hashlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pleura.node.durable import sync, write_atomically

CHECKSUMS = "SHA256SUMS"
THREADS = 4


class DamagedResult(Exception):
    """A file of a result is not as it was written. The text is a clause for the user."""


def checksum(path: Path) -> str | None:
    """Return the file's SHA-256, or None if the file is missing or the disk can't read it."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EIO):
            return None
        raise


def is_intact(image: Path) -> bool:
    return checksum(image) == image.stem


def damaged_images(images: Sequence[Path]) -> list[Path]:
    with ThreadPoolExecutor(THREADS) as pool:
        return [image for image, intact in zip(images, pool.map(is_intact, images), strict=True) if not intact]


def files_of(path: Path) -> list[Path]:
    """Return the file itself, or else all the files within the folder."""
    return sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]


def record_checksums(results: Path) -> None:
    """Call this once all files of the result are written."""
    for series in filter(Path.is_dir, results.iterdir()):
        sync(series)
    write_atomically(results / CHECKSUMS, b"".join(_line(file, results) for file in files_of(results)))


def check_result(path: Path) -> None:
    """Raise `DamagedResult` unless a result's file, or its folder of a series, is as it was written."""
    recorded = path.with_name(CHECKSUMS)
    if not path.exists() or (recorded.exists() and not _is_as_recorded(path, recorded)):  # 0.1.0 recorded none.
        raise DamagedResult(
            f"the node's copy of {path.name} is damaged or missing; check its disk, and run the job again (`--again`)"
        )


def _is_as_recorded(path: Path, recorded: Path) -> bool:
    lines = recorded.read_bytes().splitlines(keepends=True)
    own = [line for line in lines if line.partition(b"  ")[2].strip().partition(b"/")[0] == path.name.encode()]
    return own == [_line(file, path.parent) for file in files_of(path)]


def _line(file: Path, results: Path) -> bytes:
    return f"{checksum(file)}  {file.relative_to(results)}\n".encode()
