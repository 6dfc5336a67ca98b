"""Files and folders that outlive a power cut."""

import os
from pathlib import Path

from pleura.nets.files import replacing


def sync(path: Path) -> None:
    """Flush a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = 0o700) -> None:
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync(folder.parent)


def write_atomically(path: Path, content: bytes) -> None:
    """Whoever watches the folder sees the file whole or not at all."""
    with replacing(path) as file:
        file.write(content)
    sync(path.parent)
