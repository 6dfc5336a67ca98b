"""Stores an uploaded DICOM file, or a zip of them, in the spool, where they are handled like any received image."""

from collections import defaultdict
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from pleura.node.export.summaries import documented
from pleura.node.intake.spool import Draft, Spool
from pleura.node.series.attributes import printable_text
from pleura.node.series.identity import is_uid
from pleura.node.series.zip_reader import is_zip
from pleura.node.web.access import Sender
from pleura.node.web.bodies import chunks, receiving
from pleura.node.web.left_out import EMPTY, Cause, header_or_cause, is_office_document
from pleura.node.web.listing import UPLOAD_ID
from pleura.node.web.site import Here
from pleura.node.web.zips import checked_zip

router = APIRouter(prefix="/api", tags=["Sending images"])
BODY = {"requestBody": {"required": True, "content": {"application/dicom": {}, "application/zip": {}}}}
ABOUT_ID = "An ID that you choose, of up to 16 letters and digits. `/api/jobs` takes it too, to list these jobs."


@documented
class LeftOut(TypedDict):
    """The files that were left out for one reason."""

    files: list[str]
    """Their names in the zip. An empty name stands for the uploaded file itself."""
    reason: str
    """What they are, such as `a PDF`."""
    advice: str
    may_hold_images: bool
    """A study may be incomplete without them."""


@documented
class Upload(TypedDict):
    """What happened to the uploaded files."""

    taken: int
    """How many files were stored. Each of them will be part of a job."""
    skipped: dict[str, int]
    """How many files were left out, for each reason."""
    left_out: list[LeftOut]
    studies: list[str]
    """The Study Instance UIDs of the stored files, by which their jobs can be found."""


@router.post("/uploads", openapi_extra=BODY)
async def upload(
    request: Request,
    site: Here,
    caller: Sender,
    upload_id: Annotated[str | None, Query(alias="upload", pattern=UPLOAD_ID, description=ABOUT_ID)] = None,
    content_length: Annotated[int, Header(include_in_schema=False)] = 0,
) -> Upload:
    """Send one DICOM file or one zip, of at most `spool.max_object_mb`. The answer comes once it is safely on disk."""
    if request.headers.get("Content-Type", "").startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, as `curl -X POST -T FILE` does, and not in a form.")
    if content_length > site.spool.max_object_bytes:
        raise HTTPException(413, f"A file may have {site.settings.spool.max_object_mb:g} MB; send it in parts.")
    with receiving(), site.spool.draft() as draft:
        async for chunk in chunks(request, site.settings.http):
            await run_in_threadpool(draft.write, chunk)
        return await run_in_threadpool(_UploadReceiver(site.spool, caller.actor, upload_id).receive, draft)


class _UploadReceiver:
    """Stores the DICOM files of one request, and lists the files that it leaves out."""

    def __init__(self, spool: Spool, sender: str, upload_id: str | None) -> None:
        self._spool, self._sender, self._upload_id = spool, sender, upload_id
        self._taken = 0
        self._left_out: dict[Cause, list[str]] = defaultdict(list)
        self._studies: set[str] = set()

    def receive(self, draft: Draft) -> Upload:
        draft.flush()
        if is_zip(draft.path) and not is_office_document(draft.path):
            self._unpack(draft)
        else:
            self._take(draft, "")
        causes = self._left_out.items()
        return {
            "taken": self._taken,
            "skipped": {cause.reason: len(names) for cause, names in causes},
            "left_out": [
                LeftOut(files=names, reason=cause.reason, advice=cause.advice, may_hold_images=cause.may_hold_images)
                for cause, names in causes
            ],
            "studies": sorted(self._studies),
        }

    def _unpack(self, draft: Draft) -> None:
        """Store each member as a new spool file. The members' names are never used as paths."""
        with checked_zip(draft.path, self._spool) as archive:
            if not archive.members:
                self._left_out[EMPTY].append("")
            for member in archive.members:
                with self._spool.draft() as part:
                    for chunk in archive.chunks(member):
                        part.write(chunk)
                    part.flush()
                    self._take(part, member.filename)

    def _take(self, draft: Draft, name: str) -> None:
        found = header_or_cause(draft.path)
        if isinstance(found, Cause):
            self._left_out[found].append(name)
            return
        self._spool.accept(draft, self._sender, is_upload=True, upload_id=self._upload_id)
        self._taken += 1
        if is_uid(study_uid := printable_text(found, "StudyInstanceUID")):
            self._studies.add(study_uid)
