"""Runs `pleura demo`: starts a temporary node and Orthanc on this machine, and sends a study through them."""

import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info
from pynetdicom import _config, build_context
from requests import HTTPError
from sqlalchemy import update

from pleura.nets.phantom import chest_phantom
from pleura.nets.registry import Registry
from pleura.node.connections import associate
from pleura.node.export import summaries
from pleura.node.intake.listener import ACCEPTED_SYNTAXES, SUCCESS
from pleura.node.private_orthanc import PrivateOrthanc, find_orthanc, free_port
from pleura.node.refusal import Refusal
from pleura.node.search import queries
from pleura.node.secret import link_to
from pleura.node.series import find_files
from pleura.node.service import Node, running_node
from pleura.node.settings import Settings
from pleura.node.settings.peers import DicomPeer
from pleura.node.storage.tables import UNFINISHED, Study
from pleura.node.synthetic import write_series

START_TIMEOUT_S = 300


@dataclass(frozen=True)
class Demo:
    node: Node
    orthanc: PrivateOrthanc | None

    @property
    def results_dir(self) -> Path:
        return self.node.settings.data_dir / "results"

    def dashboard_of(self, job_id: int) -> str:
        return link_to(self.node.settings, f"/jobs/{job_id}")

    def push(self, source: Path | None) -> None:
        """Send the DICOM files in `source`, or a phantom, to the node by C-STORE, and to Orthanc as well."""
        _config.STORE_SEND_CHUNKED_DATASET = True  # Files go as they are, unparsed, damaged ones too.
        with ExitStack() as held:
            if source:
                paths: Iterable[Path] = held.enter_context(find_files(source))
            else:
                paths = write_series(chest_phantom()[0], Path(held.enter_context(tempfile.TemporaryDirectory())))
            kinds = _by_kind(paths)
            if not kinds:
                raise Refusal(f"No DICOM images were found in {source}.")
            dicom = self.node.settings.dicom
            peer = DicomPeer(host=str(dicom.host), port=dicom.port, ae_title=dicom.ae_title)
            for kind, same in kinds.items():
                with associate(peer, "DEMO", [build_context(*kind)]) as association:
                    for path in same:
                        status = association.send_c_store(path)
                        if status.get("Status") != SUCCESS:
                            raise OSError(f"The node did not take an image: {status.get('ErrorComment', 'no answer')}.")
            if self.orthanc:
                for path in (path for same in kinds.values() for path in same):
                    with suppress(HTTPError):  # The node's job says what is wrong with a damaged file.
                        self.orthanc.store([path])

    def jobs(self) -> list[summaries.JobSummary]:
        """Wait until all jobs have finished, and return them, oldest first."""
        self._wait_for_worker()
        with self.node.database.write() as session:  # All images are sent, so no series need wait for more.
            session.execute(update(Study).values(complete=True))
        while True:
            with self.node.database.read() as session:
                jobs = queries.find_jobs(session, limit=10_000)
                if not any(job.state in UNFINISHED for job in jobs):
                    return summaries.job_summaries(session, jobs[::-1])
            time.sleep(0.2)

    def page_of(self, study_uid: str) -> str | None:
        if not self.orthanc:
            return None
        found = self.orthanc.request("POST", "/tools/lookup", data=study_uid).json()
        return f"{self.orthanc.url}/app/explorer.html#study?uuid={found[0]['ID']}"

    def _wait_for_worker(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while (troubles := self.node.troubles()) or self.node.spool.arrivals():
            if troubles and time.monotonic() > deadline:
                raise OSError(f"The node did not start: {'; '.join(troubles)}.")
            time.sleep(0.2)


@contextmanager
def running_demo(folder: Path) -> Iterator[Demo]:
    """Start the demo on free loopback ports. It ignores `PLEURA_*` settings, so no real destination gets a phantom."""
    registry = Registry()
    for version in registry.current_versions().values():
        registry.weights(version)  # A worker would only log that they are damaged, and try again.
    with ExitStack() as held:
        for copies in ("orthanc", "spool"):  # The results and the list of jobs stay; a patient's images should not.
            held.callback(shutil.rmtree, folder / copies, ignore_errors=True)
        destinations: dict[str, Any] = {"folder": {"kind": "folder", "path": folder / "results", "create": True}}
        orthanc = held.enter_context(PrivateOrthanc(folder / "orthanc")) if find_orthanc() else None
        if orthanc:
            destinations["orthanc"] = {"kind": "orthanc", "url": orthanc.url}
        ports = {"dicom": {"port": free_port()}, "http": {"port": free_port()}}
        rest = {"data_dir": folder, "destinations": destinations, "spool": {"min_free_gb": 0.05}}
        yield Demo(held.enter_context(running_node(Settings.model_validate(ports | rest))), orthanc)


def _by_kind(paths: Iterable[Path]) -> dict[tuple[str, str], list[Path]]:
    """Group the files by SOP class and transfer syntax, leaving out those that the node would not accept."""
    kinds: dict[tuple[str, str], list[Path]] = {}
    for path in paths:
        with suppress(InvalidDicomError, AttributeError):
            meta = read_file_meta_info(path)
            if meta.TransferSyntaxUID in ACCEPTED_SYNTAXES.get(meta.MediaStorageSOPClassUID, ()):
                kinds.setdefault((meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID), []).append(path)
    return kinds
