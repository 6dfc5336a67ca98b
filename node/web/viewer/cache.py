"""A cache of the headers and outlines of the results that were viewed last."""

import threading
import time
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.delivery.worker import FILES
from pleura.node.findings import Findings
from pleura.node.intake.checksums import check_result, damaged_images
from pleura.node.intake.spool import Spool
from pleura.node.jobs import actions
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Instance, Job
from pleura.node.web.viewer.slices import Slices
from pleura.node.web.viewer.voxels import NoSlices

KEPT_OPEN, KEPT_S, CHECK_EVERY_S = 8, 600, 1
DELETED = "The node's copy of the images was deleted after `spool.keep_images_hours`."
DAMAGED = "The node's disk has damaged or lost some of the images; check the disk, and send the series again."


def why_no_slices(session: Session, job: Job) -> str | None:
    if not job.published_at:
        return f"Job {job.id} has no result."
    has_lost_images = session.scalar(
        select(Instance.id).where(Instance.read_by(job), Instance.digest.is_(None)).limit(1)
    )
    return None if job.folder and not has_lost_images else DELETED


@dataclass
class _Entry:
    slices: Slices
    used_at: float = 0


class SliceCache:
    """An entry holds a patient's headers and images, so it goes as soon as its result's folder has been deleted.

    That is watched for, since another process may erase the study.
    """

    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool
        self._open: dict[Path, _Entry] = {}
        self._one_at_a_time = threading.Lock()

    def slices(self, job_id: int) -> Slices:
        with self._database.read() as session:
            job = actions.get_job(session, job_id)
            if reason := why_no_slices(session, job):
                raise NoSlices(reason)
            results = self._spool.results(job.series.identity, str(job.folder))
        with self._one_at_a_time:  # Parsing headers holds the GIL, which the listener needs too.
            entry = self._open.get(results) or _Entry(self._read(job_id, results))
            entry.used_at = time.monotonic()
            if not self._open:
                threading.Thread(target=self._watch, name="slice cache", daemon=True).start()
            self._open[results] = entry
            if len(self._open) > KEPT_OPEN:
                del self._open[min(self._open, key=lambda each: self._open[each].used_at)]
            return entry.slices

    def _watch(self) -> None:
        """Drop the entries that are deleted or unused, until none is left."""
        while True:
            time.sleep(CHECK_EVERY_S)
            with self._one_at_a_time:
                oldest = time.monotonic() - KEPT_S
                self._open = {at: each for at, each in self._open.items() if each.used_at > oldest and at.exists()}
                if not self._open:
                    return

    def _read(self, job_id: int, results: Path) -> Slices:
        with self._database.read() as session:
            job = actions.get_job(session, job_id)
            own = select(Instance.digest).where(Instance.read_by(job))
            images = [self._spool.image(job.series.identity, str(digest)) for digest in session.scalars(own)]
            findings = Findings.from_json(job.result or {})
        check_result(results / FILES["seg"])
        if damaged_images(images):
            raise NoSlices(DAMAGED)
        return Slices(sorted(images), results / FILES["seg"], findings, self._spool)
