"""One class per kind of destination. `send` and `check` raise `Unavailable` or `Rejected`, and return on success."""

import re
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pydicom
import requests
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import build_context
from pynetdicom.status import code_to_category

from pleura.node.connections import Rejected, Unavailable, associate, call, echo
from pleura.node.durable import make_folder, write_atomically
from pleura.node.settings import peers

FAILED_INSTANCES, FAILURE_REASON = "00081198", "00081197"


@dataclass(frozen=True)
class Parcel:
    """A result's file, or for a webhook a notice."""

    study_uid: str
    job_name: str
    path: Path
    notice: dict[str, Any] | None = None


class Outlet(Protocol):
    def send(self, parcel: Parcel) -> None: ...

    def check(self) -> None:
        """Try the destination without leaving anything there."""


@dataclass(frozen=True)
class OrthancRest:
    peer: peers.OrthancDestination

    def send(self, parcel: Parcel) -> None:
        headers = {"Content-Type": "application/dicom"}
        answer = _json(call(self.peer, "POST", "/instances", data=parcel.path.read_bytes(), headers=headers))
        if answer.get("Status") == "FilteredOut":
            raise Rejected("a filter in Orthanc discarded it")
        if answer.get("Status") not in ("Success", "AlreadyStored"):
            raise Unavailable("the answer is not Orthanc's word that it is stored; check the URL")

    def check(self) -> None:
        if "DicomAet" not in _json(call(self.peer, "GET", "/system")):
            raise Unavailable("the answer is not Orthanc's; check the URL")


@dataclass(frozen=True)
class Stow:
    peer: peers.DicomwebDestination

    def send(self, parcel: Parcel) -> None:
        boundary = secrets.token_hex(16)
        opening, closing = f"--{boundary}\r\nContent-Type: application/dicom\r\n\r\n", f"\r\n--{boundary}--\r\n"
        body = b"".join([opening.encode(), parcel.path.read_bytes(), closing.encode()])
        headers = {
            "Content-Type": f'multipart/related; type="application/dicom"; boundary={boundary}',
            "Accept": "application/dicom+json",
        }
        response = call(self.peer, "POST", "/studies", tolerate=[409], data=body, headers=headers)
        if "html" in response.headers.get("Content-Type", ""):
            raise Unavailable("the answer is a web page, not DICOMweb; check the URL")
        if failures := _json(response).get(FAILED_INSTANCES, {}).get("Value"):
            _raise_failure(int(failures[0].get(FAILURE_REASON, {}).get("Value", [0xC000])[0]))
        if response.status_code == 409:
            raise Rejected("it answered HTTP 409")

    def check(self) -> None:
        call(self.peer, "GET", "/studies", params={"StudyInstanceUID": "2.25.0"})


@dataclass(frozen=True)
class CStore:
    peer: peers.DicomDestination
    calling: str

    def send(self, parcel: Parcel) -> None:
        dataset = pydicom.dcmread(parcel.path)
        contexts = [build_context(dataset.SOPClassUID, one) for one in (ExplicitVRLittleEndian, ImplicitVRLittleEndian)]
        with associate(self.peer, self.calling, contexts) as association:
            status = association.send_c_store(dataset).get("Status")
        if status is None:
            raise Unavailable("the association broke before the answer came")
        if code_to_category(status) not in ("Success", "Warning"):
            _raise_failure(status)

    def check(self) -> None:
        echo(self.peer, self.calling)


@dataclass(frozen=True)
class Folder:
    peer: peers.FolderDestination

    def send(self, parcel: Parcel) -> None:
        study = re.sub(r"[^0-9.]|^\.", "_", parcel.study_uid)[:128]
        folder = self.peer.path / study / parcel.job_name
        make_folder(self.peer.path)
        make_folder(folder, mode=0o777)  # Who may read is decided by the folder above, and by the umask.
        write_atomically(folder / parcel.path.name, parcel.path.read_bytes())

    def check(self) -> None:
        nearest = next(folder for folder in (self.peer.path, *self.peer.path.parents) if folder.exists())
        tempfile.TemporaryFile(dir=nearest).close()


@dataclass(frozen=True)
class Hook:
    peer: peers.Webhook

    def send(self, parcel: Parcel) -> None:
        call(self.peer, "POST", json=parcel.notice)

    def check(self) -> None:
        """Any answer but a challenge will do, since a POST could page somebody."""
        call(self.peer, "HEAD", tolerate=[400, 404, 405, 501])


def outlet_for(destination: peers.Destination, calling: str) -> Outlet:
    match destination:
        case peers.OrthancDestination():
            return OrthancRest(destination)
        case peers.DicomwebDestination():
            return Stow(destination)
        case peers.DicomDestination():
            return CStore(destination, calling)
        case peers.FolderDestination():
            return Folder(destination)
        case peers.Webhook():
            return Hook(destination)


def _json(response: requests.Response) -> dict[str, Any]:
    try:
        answer = response.json()
    except requests.JSONDecodeError:
        return {}
    return answer if isinstance(answer, dict) else {}


def _raise_failure(status: int) -> None:
    """Out of resources, processing failure and not authorised can pass. The others are about the object."""
    if status >> 8 == 0xA7 or status in (0x0110, 0x0124, 0x0213):
        raise Unavailable(f"it answered DICOM status {status:04X}")
    raise Rejected(f"it answered DICOM status {status:04X}")
