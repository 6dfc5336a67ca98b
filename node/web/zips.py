"""Checks an uploaded zip whole before any of it is stored, so that no series is left with slices missing."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED

from fastapi import HTTPException

from pleura.node.intake.spool import Spool
from pleura.node.refusal import Refusal
from pleura.node.series.zip_reader import OversizedZip, UnsupportedZip, ZipReader, open_zip


@contextmanager
def checked_zip(path: Path, spool: Spool) -> Iterator[ZipReader]:
    """Open a zip whose files are all intact and fit into the spool, or raise the HTTP error that says why not."""
    try:
        with open_zip(path) as archive:
            _check(archive, spool)
            yield archive
    except Refusal as refusal:
        raise HTTPException(413 if isinstance(refusal, OversizedZip) else 400, str(refusal)) from None


def _check(archive: ZipReader, spool: Spool) -> None:
    # zipfile bounds its buffer only for deflate, so a small bzip2 or LZMA member could use up the server's memory.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in archive.members):
        raise UnsupportedZip
    if large := next((member for member in archive.members if member.file_size > spool.max_object_bytes), None):
        raise HTTPException(413, f"{large.filename} in the zip is larger than `spool.max_object_mb`; leave it out.")
    if not spool.has_room(archive.unpacked_bytes):
        raise HTTPException(503, "The disk has no room for what the zip holds.")
    for member in archive.members:
        deque(archive.chunks(member), maxlen=0)  # Reading a member to its end tests its checksum.
