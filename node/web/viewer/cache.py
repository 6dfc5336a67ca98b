"""A cache of the headers and outlines of the results that were viewed last."""

import threading
from functools import lru_cache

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

KEPT_OPEN = 8
DELETED = "The node's copy of the images was deleted after `spool.keep_images_hours`."
DAMAGED = "The node's disk has damaged or lost some of the images; check the disk, and send the series again."


def why_no_slices(session: Session, job: Job) -> str | None:
    if not job.published_at:
        return f"Job {job.id} has no result."
    has_lost_images = session.scalar(
        select(Instance.id).where(Instance.read_by(job), Instance.digest.is_(None)).limit(1)
    )
    return None if job.folder and not has_lost_images else DELETED


class SliceCache:
    def __init__(self, database: Database, spool: Spool) -> None:
        self._database, self._spool = database, spool
        self._open = lru_cache(KEPT_OPEN)(self._read)
        self._one_at_a_time = threading.Lock()

    def slices(self, job_id: int) -> Slices:
        with self._database.read() as session:
            job = actions.get_job(session, job_id)
            if reason := why_no_slices(session, job):
                raise NoSlices(reason)
        with self._one_at_a_time:  # Parsing headers holds the GIL, which the listener needs too.
            return self._open(job_id, str(job.folder))

    def _read(self, job_id: int, folder: str) -> Slices:
        """The folder is part of the cache's key, since the number of an erased job can be given to another."""
        with self._database.read() as session:
            job = actions.get_job(session, job_id)
            own = select(Instance.digest).where(Instance.read_by(job))
            images = [self._spool.image(job.series.identity, str(digest)) for digest in session.scalars(own)]
            results = self._spool.results(job.series.identity, folder)
            findings = Findings.from_json(job.result or {})
        check_result(results / FILES["seg"])
        if damaged_images(images):
            raise NoSlices(DAMAGED)
        return Slices(sorted(images), results / FILES["seg"], findings, self._spool)
