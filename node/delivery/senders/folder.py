"""Copies a result's files into a folder."""

import re
import tempfile
from dataclasses import dataclass

from pleura.node.connections import NotSent
from pleura.node.delivery.payload import Payload
from pleura.node.durable import make_folder, write_atomically
from pleura.node.settings import peers


@dataclass(frozen=True)
class FolderSender:
    peer: peers.FolderDestination

    def send(self, payload: Payload) -> None:
        study = re.sub(r"[^0-9.]|^\.", "_", payload.study_uid)[:128]
        folder = self.peer.path / study / payload.job_name
        self._check_present()
        make_folder(self.peer.path)
        for name, content in payload.files():
            make_folder(folder / name.parent, mode=0o777)  # The folder above and the umask decide who may read.
            write_atomically(folder / name, content)

    def check(self) -> None:
        self._check_present()
        nearest = next(folder for folder in (self.peer.path, *self.peer.path.parents) if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()

    def _check_present(self) -> None:
        """Don't create a missing folder: if it is an unmounted share, the results would land on the local disk."""
        if not self.peer.create and not self.peer.path.is_dir():
            raise NotSent(f"{self.peer.path} is not there; mount it or make it")
