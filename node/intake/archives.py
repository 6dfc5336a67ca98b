"""Searches an archive and retrieves from it, by QIDO-RS and WADO-RS or by C-FIND and C-MOVE."""

import re
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote

from pydicom import Dataset
from pydicom.tag import Tag
from pynetdicom import build_context
from requests import JSONDecodeError, Response

from pleura.node.connections import Rejected, Unavailable, associate, call, download, echo
from pleura.node.intake.listener import OUT_OF_RESOURCES, SUCCESS
from pleura.node.intake.multipart import CLASS_NOT_SUPPORTED, MalformedMultipart, MultipartReceiver
from pleura.node.intake.spool import Spool
from pleura.node.settings import peers

FIND, MOVE = "1.2.840.10008.5.1.4.1.2.2.1", "1.2.840.10008.5.1.4.1.2.2.2"  # Study Root
SOME_FAILED = 0xB000
PAGE = 200
"""The most matches that one QIDO-RS request asks for. Azure's DICOM service refuses a larger number."""
MORE_MATCHES = re.compile(r"additional results", re.IGNORECASE)
"""The words of the Warning header with which a QIDO-RS server says that it has left matches out."""

Level = Literal["STUDY", "SERIES"]
Attributes = dict[str, str]
"""Values by DICOM keyword."""
Progress = Callable[[], object]
"""Returns a value that changes whenever an image of the study reaches the node."""

RETURN_KEYS: dict[Level, tuple[str, ...]] = {
    "STUDY": ("StudyInstanceUID", "StudyDate", "StudyTime", "NumberOfStudyRelatedSeries"),
    "SERIES": ("SeriesInstanceUID", "NumberOfSeriesRelatedInstances"),
}
"""The attributes of each match, besides those in the query. One that the archive does not give is empty.

The first identifies the match. As in C-FIND, a query asks for a further attribute by giving it an empty value.
"""


class IncompleteRetrieval(Unavailable):
    """The archive answered, but some images still did not arrive. Trying again seldom helps."""


@dataclass(frozen=True)
class Answer:
    """What one search found. Many archives also leave matches out without saying so."""

    matches: list[Attributes]
    is_cut_short: bool


@dataclass(frozen=True)
class WebArchive:
    peer: peers.DicomwebArchive

    def search(self, level: Level, query: Attributes) -> Answer:
        """Servers choose their own page size, so this asks for further pages until one adds nothing."""
        keys = {keyword: value for keyword, value in query.items() if value}
        further = {"includefield": [f"{Tag(keyword):08X}" for keyword in query if keyword not in keys]}
        path = "/studies" if level == "STUDY" else _path(keys.pop("StudyInstanceUID")) + "/series"
        identifier = RETURN_KEYS[level][0]
        matches: list[Attributes] = []
        while True:
            params = {**keys, **further, "limit": PAGE, "offset": len(matches)}
            response = call(self.peer, "GET", path, params=params, headers={"Accept": "application/dicom+json"})
            page = _read_page(response, (*RETURN_KEYS[level], *query))
            if {each[identifier] for each in page} <= {each[identifier] for each in matches}:
                return Answer(matches, bool(MORE_MATCHES.search(response.headers.get("Warning", ""))))
            matches += page

    def retrieve(self, study_uid: str, series_uid: str | None, spool: Spool, progress: Progress) -> int | None:
        """Store a series in the spool, or with no `series_uid` the whole study. Return the number of objects."""
        accept = {"Accept": 'multipart/related; type="application/dicom"; transfer-syntax=*'}
        sender = f"WADO-RS@{self.peer.url.host}"
        with download(self.peer, _path(study_uid, series_uid), accept, tolerate=[404, 406, 410]) as (response, chunks):
            if response.status_code not in (200, 206):
                raise IncompleteRetrieval(f"the archive lists a series, but answers HTTP {response.status_code} for it")
            try:
                with closing(MultipartReceiver(response.headers.get("Content-Type", ""), spool, sender)) as receiver:
                    for chunk in chunks:
                        receiver.feed(chunk)
                    statuses = [result.status for result in receiver.finish()]
            except MalformedMultipart:
                raise Unavailable("the archive's answer broke off, or is not WADO-RS") from None
        if OUT_OF_RESOURCES in statuses:
            raise Unavailable("the node's disk is nearly full")
        if response.status_code == 206 or not statuses:
            raise IncompleteRetrieval(f"the archive did not send all images of a series (HTTP {response.status_code})")
        if set(statuses) - ({SUCCESS} if series_uid else {SUCCESS, CLASS_NOT_SUPPORTED}):
            raise Rejected("the archive sent images that are too large, or in an encoding that pleura can't read")
        return len(statuses)

    def check(self) -> None:
        self.search("STUDY", {"StudyInstanceUID": "2.25.0"})


@dataclass(frozen=True)
class MoveArchive:
    peer: peers.DicomArchive
    ae_title: str

    def search(self, level: Level, query: Attributes) -> Answer:
        keywords = (*RETURN_KEYS[level], *query)
        with associate(self.peer, self.ae_title, [build_context(FIND)]) as association:
            *pending, (last, _) = association.send_c_find(_identifier(level, dict.fromkeys(keywords, "") | query), FIND)
        matches = [{keyword: str(found.get(keyword) or "") for keyword in keywords} for _, found in pending if found]
        # An archive that stops at its limit ends with "cancelled", as Orthanc does, or with a failure.
        if "Status" not in last or (last.Status != SUCCESS and not matches):
            raise Unavailable(f"C-FIND {_ending(last)}")
        identified = [each for each in matches if each[keywords[0]]]
        return Answer(identified, last.Status != SUCCESS or len(identified) < len(pending))

    def retrieve(self, study_uid: str, series_uid: str | None, spool: Spool, progress: Progress) -> int | None:
        """Have the archive send a series or the whole study to the node's listener. Return the count that it reports.

        Pending responses are optional (PS3.4 C.4.2.3.1), so `progress` tells whether the archive is still working.
        """
        study = {"StudyInstanceUID": study_uid}
        wanted = (
            _identifier("SERIES", study | {"SeriesInstanceUID": series_uid})
            if series_uid
            else _identifier("STUDY", study)
        )
        with associate(self.peer, self.ae_title, [build_context(MOVE)], progress) as association:
            *_, (last, _) = association.send_c_move(wanted, self.ae_title, MOVE)
        status, count = last.get("Status"), last.get("NumberOfCompletedSuboperations")
        if status == SUCCESS and not last.get("NumberOfFailedSuboperations") and count != 0:
            return count
        if not spool.has_room():
            raise Unavailable("the node's disk is nearly full")
        if status == SUCCESS or (status == SOME_FAILED and count):
            raise IncompleteRetrieval(
                "C-MOVE did not bring all of a series' images; see the node's log and the archive's"
            )
        raise Unavailable(
            f"C-MOVE {_ending(last)}; the archive must know the address of {self.ae_title}, "
            "and dicom.senders must allow the archive"
        )

    def check(self) -> None:
        echo(self.peer, self.ae_title)


Archive = WebArchive | MoveArchive


def archive_for(peer: peers.Archive, ae_title: str) -> Archive:
    return WebArchive(peer) if isinstance(peer, peers.DicomwebArchive) else MoveArchive(peer, ae_title)


def _path(study_uid: str, series_uid: str | None = None) -> str:
    return f"/studies/{quote(study_uid, safe='')}" + (f"/series/{quote(series_uid, safe='')}" if series_uid else "")


def _read_page(response: Response, keywords: tuple[str, ...]) -> list[Attributes]:
    def text(match: dict[str, dict[str, list[object]]], keyword: str) -> str:
        value = (match.get(f"{Tag(keyword):08X}", {}).get("Value") or [""])[0] or ""
        if isinstance(value, dict):  # A person's name.
            return "=".join(value.get(group, "") for group in ("Alphabetic", "Ideographic", "Phonetic")).rstrip("=")
        return str(value)

    try:
        found = response.json() if response.content else []
        page = [{keyword: text(match, keyword) for keyword in keywords} for match in found]
        if isinstance(found, list) and all(each[keywords[0]] for each in page):
            return page
    except (JSONDecodeError, AttributeError, LookupError, TypeError):
        pass
    raise Unavailable("the archive's answer is not QIDO-RS; check the URL")


def _identifier(level: Level, query: Attributes) -> Dataset:
    identifier = Dataset()
    if not all(value.isascii() for value in query.values()):
        identifier.SpecificCharacterSet = "ISO_IR 192"
    identifier.update(query | {"QueryRetrieveLevel": level})  # type: ignore[arg-type]
    return identifier


def _ending(status: Dataset) -> str:
    return f"ended with status {status.Status:04X}" if "Status" in status else "broke off"
