"""The spool: the folder that holds images and results for as long as the node needs them.

    FORMAT                          the version of this layout
    drafts/                         objects that are still arriving; emptied at each start
    inbox/<time>-<random>~<sender>  acknowledged, and not yet in the database; an upload has -upload before the ~,
                                    or -<its ID>-upload
    series/<identity>/images/<SHA-256>.dcm
    series/<identity>/results/<random>/  with the files' checksums in SHA256SUMS

No name comes from a header, and no file is ever changed. A damaged image is replaced when it is sent again.
"""

import logging
import os
import secrets
import shutil
import threading
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote

from pleura.node.durable import SharedSync, make_folder, remove_folder, sync, write_atomically
from pleura.node.intake.checksums import is_intact
from pleura.node.settings import Settings, SettingsError

log = logging.getLogger(__name__)

FORMAT = 1
RECOVERED = "the spool"
"""Stands for the sender of an image that was found in the spool, unknown to the database."""
UPLOAD = "-upload"
FOLDERS = ("drafts", "inbox", "series")
DRAFT_BUFFER_BYTES = 2**20
"""With this buffer, most slices take one write and one check of the free space."""


class DiskFull(OSError):
    pass


class TooLarge(OSError):
    pass


class Draft(BufferedWriter):
    """A temporary file for an object that is still arriving. Closing deletes it, unless `Spool.accept` has moved it.

    Writing raises `TooLarge` or `DiskFull`.
    """

    def __init__(self, spool: "Spool") -> None:
        self._spool, self._size_bytes, self._room_bytes = spool, 0, 0
        self.path = spool.root / "drafts" / secrets.token_hex(16)
        super().__init__(FileIO(self.path, "x", opener=partial(os.open, mode=0o600)), DRAFT_BUFFER_BYTES)

    def write(self, content: Any, /) -> int:
        self._size_bytes += len(content)
        if self._size_bytes > self._spool.max_object_bytes:
            raise TooLarge("the object is larger than spool.max_object_mb")
        if self._size_bytes > self._room_bytes:
            if not self._spool.has_room(len(content) + DRAFT_BUFFER_BYTES):
                raise DiskFull("the disk is nearly full")
            self._room_bytes = self._size_bytes + DRAFT_BUFFER_BYTES
        return super().write(content)

    def close(self) -> None:
        with suppress(OSError):  # The file is being discarded, so a failure to flush it doesn't matter.
            super().close()
        self.path.unlink(missing_ok=True)


@dataclass(frozen=True)
class Arrival:
    """A file in the inbox: it has been acknowledged to its sender, and is not yet in the database."""

    path: Path
    sender: str

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(int(self.path.name.partition("-")[0]) / 1e9, UTC)

    @property
    def is_upload(self) -> bool:
        return self.path.name.partition("~")[0].endswith(UPLOAD)

    @property
    def upload_id(self) -> str | None:
        parts = self.path.name.partition("~")[0].split("-")
        return parts[2] if len(parts) == 4 else None


class Spool:
    def __init__(self, settings: Settings) -> None:
        """Open a spool that exists."""
        self.root = settings.spool_dir
        self.max_object_bytes = round(settings.spool.max_object_mb * 2**20)
        self.arrived = threading.Event()
        self._sync_inbox = SharedSync(self.root / "inbox")
        self.reserve_bytes = settings.spool.min_free_gb * 2**30
        try:
            found = (self.root / "FORMAT").read_text().strip()
        except FileNotFoundError:
            raise SettingsError(
                f"There is no spool in {settings.data_dir}; give the data directory that `pleura serve` uses."
            ) from None
        if found != str(FORMAT):
            raise SettingsError(f"The spool {self.root} has format {found}, from a later pleura; upgrade this one.")

    @classmethod
    def prepare(cls, settings: Settings) -> Self:
        """Open it for the one process that receives, creating it if need be."""
        root = settings.spool_dir
        make_folder(root)
        root.chmod(0o700)
        if not (root / "FORMAT").exists():
            write_atomically(root / "FORMAT", b"%d\n" % FORMAT)
        spool = cls(settings)
        shutil.rmtree(root / "drafts", ignore_errors=True)
        for name in FOLDERS:
            make_folder(root / name)
        return spool

    def free_bytes(self) -> int:
        return shutil.disk_usage(self.root).free

    def has_room(self, size_bytes: int = 0) -> bool:
        """Whether `size_bytes` fit without using the reserve, which is kept for the database and for results."""
        return self.free_bytes() - size_bytes > self.reserve_bytes

    def trouble(self) -> str | None:
        """Try to store a file. Return why images can't be stored now, or None if they can."""
        try:
            self.draft().close()
            if not all(os.access(self.root / name, os.W_OK) for name in FOLDERS):
                return "the spool is not writable"
            return None if self.has_room() else "the disk is nearly full"
        except OSError as error:
            return f"the spool can't be written ({error.strerror})"

    def draft(self) -> Draft:
        self._restore_folders()
        return Draft(self)

    def accept(self, draft: Draft, sender: str, *, is_upload: bool = False, upload_id: str | None = None) -> None:
        """Move a complete draft into the inbox. On return it is safely on disk, and may be acknowledged."""
        draft.flush()
        os.fsync(draft.fileno())
        mark = f"-{upload_id}{UPLOAD}" if upload_id else UPLOAD if is_upload else ""
        draft.path.rename(self._in_inbox(sender, mark))
        self._sync_inbox()
        self.arrived.set()

    def return_to_inbox(self, images: Collection[Path]) -> None:
        """Have images from the series' folders indexed again, in the order in which they arrived."""
        for image in sorted(images, key=lambda image: image.stat().st_mtime_ns):
            os.link(image, self._in_inbox(RECOVERED))
        self._sync_inbox()

    def arrivals(self) -> list[Arrival]:
        """List the files in the inbox, oldest first."""
        paths = sorted((self.root / "inbox").glob("[0-9]*~*"))
        return [Arrival(path, unquote(path.name.partition("~")[2])) for path in paths]

    def link_into_series(self, series: str, arrivals: Collection[tuple[Arrival, str]]) -> None:
        """Hard-link each arrival into the series' folder, named by its SHA-256. It stays in the inbox as well."""
        folder = self.root / "series" / series / "images"
        make_folder(folder)
        for arrival, digest in arrivals:
            image = self.image(series, digest)
            if image.exists() and not is_intact(image):
                log.warning("A damaged image in the spool is replaced by the copy that %s sent", arrival.sender)
                image.unlink()
            with suppress(FileExistsError):
                os.link(arrival.path, image)
        sync(folder)

    def was_needed(self, series: str, arrival: Arrival, digest: str) -> bool:
        """Whether `link_into_series` used this arrival, because the series had no intact copy of it."""
        return self.image(series, digest).samefile(arrival.path)

    def series(self) -> list[str]:
        return [folder.name for folder in self.root.glob("series/*")]

    def images(self, series: str) -> list[Path]:
        return list((self.root / "series" / series).glob("images/*.dcm"))

    def size_bytes(self, series: str) -> int:
        """The size of a series' images and results."""
        return sum(path.stat().st_size for path in (self.root / "series" / series).rglob("*") if path.is_file())

    def image(self, series: str, digest: str) -> Path:
        return self.root / "series" / series / "images" / f"{digest}.dcm"

    def results(self, series: str, name: str) -> Path:
        return self.root / "series" / series / "results" / name

    def purge(self, series: str, keep_results: Collection[str]) -> None:
        """Delete a series' images, and all its results except the folders named in `keep_results`."""
        folder = self.root / "series" / series
        unwanted = [path for path in folder.glob("results/*") if path.name not in keep_results]
        for path in [folder / "images", *unwanted] if keep_results else [folder]:
            remove_folder(path)

    def _in_inbox(self, sender: str, mark: str = "") -> Path:
        return self.root / "inbox" / f"{time.time_ns()}-{secrets.token_hex(4)}{mark}~{quote(sender, safe='@:')[:200]}"

    def _restore_folders(self) -> None:
        """Make a deleted folder again, unless the whole spool is gone, as when its disk is no longer mounted."""
        for name in FOLDERS:
            if not (self.root / name).is_dir() and (self.root / "FORMAT").exists():
                log.warning("The spool's folder %s was deleted, and is made again", name)
                make_folder(self.root / name)
