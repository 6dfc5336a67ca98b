"""Stores an uploaded DICOM file, or a zip of them, in the spool, where they are handled like any received image."""

from collections import Counter
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from pleura.node.export.summaries import documented
from pleura.node.intake.spool import Draft, Spool
from pleura.node.results.unchanged import is_unchanged_result
from pleura.node.series import read_header
from pleura.node.series.dicom_file import is_dicom
from pleura.node.series.identity import is_uid
from pleura.node.series.zip_reader import is_zip
from pleura.node.web.access import Sender
from pleura.node.web.bodies import chunks, receiving
from pleura.node.web.site import Here
from pleura.node.web.zips import checked_zip

router = APIRouter(prefix="/api", tags=["Sending images"])
BODY = {"requestBody": {"required": True, "content": {"application/dicom": {}, "application/zip": {}}}}


@documented
class Upload(TypedDict):
    """What happened to the uploaded files."""

    taken: int
    """How many files were stored. Each of them will be part of a job."""
    skipped: dict[str, int]
    """How many files were left out, for each reason."""
    studies: list[str]
    """The Study Instance UIDs of the stored files, by which their jobs can be found."""


@router.post("/uploads", openapi_extra=BODY)
async def upload(
    request: Request, site: Here, caller: Sender, content_length: Annotated[int, Header(include_in_schema=False)] = 0
) -> Upload:
    """Send one DICOM file or one zip, of at most `spool.max_object_mb`. The answer comes once it is safely on disk."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl -X POST -T FILE` does, and not in a form.")
    if content_length > site.spool.max_object_bytes:
        raise HTTPException(413, f"A file may have {site.settings.spool.max_object_mb:g} MB; send it in parts.")
    with receiving(), site.spool.draft() as draft:
        async for chunk in chunks(request, site.settings.http):
            await run_in_threadpool(draft.write, chunk)
        return await run_in_threadpool(_UploadReceiver(site.spool, caller.actor).receive, draft)


class _UploadReceiver:
    """Stores the DICOM files of one upload, and counts the files that it leaves out."""

    def __init__(self, spool: Spool, sender: str) -> None:
        self._spool, self._sender = spool, sender
        self._taken = 0
        self._skipped: Counter[str] = Counter()
        self._studies: set[str] = set()

    def receive(self, draft: Draft) -> Upload:
        draft.flush()
        if is_zip(draft.path):
            self._unpack(draft)
        else:
            self._take(draft)
        return {"taken": self._taken, "skipped": self._skipped, "studies": sorted(self._studies)}

    def _unpack(self, draft: Draft) -> None:
        """Store each member as a new spool file. The members' names are never used as paths."""
        with checked_zip(draft.path, self._spool) as archive:
            for member in archive.members:
                with self._spool.draft() as part:
                    for chunk in archive.chunks(member):
                        part.write(chunk)
                    part.flush()
                    self._take(part)

    def _take(self, draft: Draft) -> None:
        if reason := self._reason_to_skip(draft):
            self._skipped[reason] += 1
        else:
            self._spool.accept(draft, self._sender, is_upload=True)
            self._taken += 1

    def _reason_to_skip(self, draft: Draft) -> str | None:
        if not is_dicom(draft.path):
            return "a zip inside a zip" if is_zip(draft.path) else "not DICOM"
        try:
            header = read_header(draft.path)
            if "DirectoryRecordSequence" in header:
                return "the index of a CD"
            if is_unchanged_result(draft.path, header):
                return "a result of pleura's own"
            study_uid = str(header.get("StudyInstanceUID"))
        except Exception:  # A damaged file is stored, so that its job can report the damage.
            return None
        if is_uid(study_uid):
            self._studies.add(study_uid)
        return None
