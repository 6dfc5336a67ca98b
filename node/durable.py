"""Files and folders that outlive a power cut."""

import os
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path

from pleura.nets.files import replacing


def sync(path: Path) -> None:
    """Flush a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class SharedSync:
    """`sync` for a folder that many threads add to: one flush serves all that asked before it began."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._turn, self._covered_ns = folder, threading.Lock(), 0

    def __call__(self) -> None:
        asked_ns = time.monotonic_ns()
        with self._turn:
            if self._covered_ns <= asked_ns:
                began_ns = time.monotonic_ns()
                sync(self._folder)
                self._covered_ns = began_ns


def make_folder(folder: Path, mode: int = 0o700) -> None:
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def remove_folder(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
        sync(folder.parent)


def write_atomically(path: Path, content: bytes) -> None:
    """Whoever watches the folder sees the file whole or not at all."""
    with replacing(path) as file:
        file.write(content)
    sync(path.parent)
