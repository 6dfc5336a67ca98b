"""An uploaded zip is checked whole before any of it is taken, so that no series is left with holes."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from fastapi import HTTPException

from pleura.node.intake.spool import Spool
from pleura.node.series import limits

INDEX_BYTES_A_FILE = 256


def is_zip(path: Path) -> bool:
    """By its start, since a zip that was cut short has lost its index."""
    with path.open("rb") as file:
        return file.read(2) == b"PK"


@contextmanager
def checked_zip(path: Path, spool: Spool) -> Iterator[ZipFile]:
    with _Rationed(path) as file:
        try:
            archive = ZipFile(file)
            _check_index(archive, spool)
            if archive.testzip():
                raise BadZipFile
        except (BadZipFile, EOFError, OSError, ValueError, zlib.error):
            raise HTTPException(400, "The zip is damaged or incomplete; copy or export it again.") from None
        except RuntimeError:
            raise HTTPException(400, "The zip is encrypted or packed in an unusual way; unpack it first.") from None
        yield archive


def _check_index(archive: ZipFile, spool: Spool) -> None:
    """zipfile holds a member to its stated size, but only deflate to a bounded buffer."""
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.infolist()):
        raise NotImplementedError
    sizes = [member.file_size for member in archive.infolist()]
    if limits.is_too_large_a_zip(sizes):
        raise _too_large()
    if max(sizes, default=0) > spool.max_object_bytes:
        raise HTTPException(413, "A file in the zip is larger than `spool.max_object_mb`.")
    if not spool.has_room(sum(sizes)):
        raise HTTPException(503, "The disk has no room for what the zip holds.")


class _Rationed(FileIO):
    """zipfile reads the whole index at once, and makes an object of each entry, before they can be counted."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > limits.MAX_ZIP_FILES * INDEX_BYTES_A_FILE:
            raise _too_large()
        return super().read(size)


def _too_large() -> HTTPException:
    most = f"{limits.MAX_ZIP_BYTES // limits.GIB} GiB in {limits.MAX_ZIP_FILES:,} files"
    return HTTPException(413, f"A zip may expand to {most}; send it in parts.")
