"""A worker's lease on one study. All that the worker reads from the database or writes to it goes through the lease.

The lease is a token in `Study.lease`. Each write checks it first, so a worker that was wrongly presumed dead can't
overwrite the work of the one that took over.
"""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pleura.node.findings import Visit
from pleura.node.intake.spool import Spool
from pleura.node.jobs import refiling
from pleura.node.jobs.identify import digest
from pleura.node.jobs.lifecycle import active_destinations, open_jobs
from pleura.node.results.thumbnails import Thumbnail
from pleura.node.search.course import Courses, models_key
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Correction, ErasedJob, Instance, Job, Series, State, Study
from pleura.node.storage.thumbnails import replace_thumbnails, thumbnails_of


class Superseded(Exception):
    """The work in hand is out of date: more images have arrived, or the lease has passed to another worker."""


@dataclass(frozen=True)
class Outcome:
    """What a worker decided for one job. Each field is stored in the attribute of `Job` that has the same name."""

    next_state: State | None
    """None leaves the job of a SEG waiting, as `jobs.waiting_segs` describes."""
    reason: str = ""
    awaits_more: bool = False
    whole: bool = False
    sources: str | None = None
    result: dict[str, Any] | None = None
    folder: str | None = None
    replaces_id: int | None = None
    outline_checksums: dict[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class OpenJob:
    """A snapshot of an open job, taken when the worker began on its study."""

    row: Job
    """A copy that is detached from the database."""
    series: Series
    key: str
    last_instance_id: int
    paths: tuple[Path, ...] = field(repr=False)
    """The image files of the series. It is empty if any of them has been deleted."""

    @property
    def cached(self) -> Outcome | None:
        """The result or refusal from an earlier run, if the images and the weights have not changed since."""
        if self.row.key != self.key or self.row.next_state not in (State.DELIVERING, State.REFUSED):
            return None
        return Outcome(**{column.name: getattr(self.row, column.name) for column in fields(Outcome)})


class StudyLease:
    def __init__(self, database: Database, spool: Spool, study_id: int, token: str) -> None:
        self.database, self.spool, self._study_id, self._token = database, spool, study_id, token
        self.jobs: list[OpenJob] = []
        self.published: list[Job] = []
        """The study's jobs whose results are published and not replaced, newest first."""

    def begin(self, models: Mapping[str, str]) -> None:
        """Load `jobs` and `published`. `models` holds the versions of the weights that the worker will use."""
        with self._write() as (session, study):
            study.changed = study.held = False
            study.models = models_key(models)
            self.jobs = [self._snapshot(session, job, models) for job in open_jobs(session, study)]
            published = current_results().where(Study.id == study.id).order_by(Job.id.desc())
            self.published = list(session.scalars(published))

    def mark_analysing(self, current: OpenJob) -> None:
        """Record which job the worker is on, so that a crash is counted against that job alone."""
        with self._write() as (session, study):
            for job in open_jobs(session, study):
                if job.id == current.row.id:
                    job.state = State.ANALYSING
                elif job.state is State.ANALYSING:
                    job.state = State.QUEUED

    def check_no_new_images(self, job: OpenJob) -> None:
        if self.database.column(select(Job.instance_count).filter_by(id=job.row.id))[0] != job.row.instance_count:
            raise Superseded

    def store_fingerprints(self, job: OpenJob, fingerprints: Mapping[Path, str]) -> None:
        """Store the fingerprints of the job's files, which outlast them, so that a later correction is recognised."""
        with self._write() as (session, _):
            files = session.execute(select(Instance.id, Instance.digest).filter_by(series_id=job.series.id))
            paths = {number: self.spool.image(job.series.identity, str(content)) for number, content in files}
            rows = [
                {"id": number, "fingerprint": fingerprints[path]}
                for number, path in paths.items()
                if path in fingerprints
            ]
            session.execute(update(Instance), rows)

    def keep_thumbnails(self, job: OpenJob, make: Callable[[], list[Thumbnail]]) -> list[Thumbnail]:
        """Make and store the job's thumbnails, unless its study can never be compared with another."""
        with self.database.read() as session:
            study = session.get_one(Study, self._study_id)
            is_comparable = study.date and Patient.of(study).is_identified
        thumbnails = make() if is_comparable else []
        with self._write() as (session, _):
            replace_thumbnails(session, job.row.id, thumbnails)
        return thumbnails

    def thumbnails_of(self, job_id: int) -> list[Thumbnail]:
        with self.database.read() as session:
            return thumbnails_of(session, job_id)

    def priors(self, models: Mapping[str, str]) -> list[Visit]:
        """Return the same patient's other studies, oldest first."""
        with self.database.read() as session:
            study = session.get_one(Study, self._study_id)
            return Courses.of(session, study).visits(Patient.of(study), models, without_study=study.id)

    def withdrawn_result(self, job: OpenJob) -> Job | None:
        """Return the series' withdrawn result. The PACS may still show it, so a new one must name it as replaced."""
        withdrawn = select(Job).filter_by(series_id=job.series.id, state=State.WITHDRAWN, replaced_by_id=None)
        return next(iter(self.database.column(withdrawn.order_by(Job.id.desc()))), None)

    def find_refiled_series(self) -> None:
        """Look for the same images under another identity, and withdraw what they gave under the earlier one."""
        for job in self.jobs:
            if comparisons := refiling.find_copies(self.database, self.spool, job.series):
                with self._write() as (session, _):
                    refiling.record_copies(session, comparisons)

    def was_erased(self) -> bool:
        return bool(self.database.column(select(ErasedJob.id).where(ErasedJob.id.in_(job.row.id for job in self.jobs))))

    def is_wanted(self, item: str) -> bool:
        """Whether any destination of the node lists this kind of object."""
        with self.database.read() as session:
            return any(item in each.objects for each in active_destinations(session))

    def correction(self, correction_id: int) -> Correction:
        with self.database.read() as session:
            return session.get_one(Correction, correction_id)

    def release(self, outcomes: Mapping[OpenJob, Outcome]) -> None:
        """Store the outcomes and give up the lease. With no outcomes, the study is queued again."""
        with self._write() as (session, study):
            study.lease, study.held = None, bool(outcomes)
            study.changed |= bool(self.jobs) and not outcomes
            for snapshot, outcome in outcomes.items():
                job = session.get_one(Job, snapshot.row.id)
                if outcome.folder and outcome.folder != job.folder:
                    job.record("analysed", f"{snapshot.row.instance_count} images")
                if not outcome.result:
                    replace_thumbnails(session, job.id, ())
                for name, value in asdict(outcome).items():
                    setattr(job, name, value)
                job.state, job.crashes = State.WAITING, 0
                if outcome.next_state:
                    job.key, job.last_instance_id = snapshot.key, snapshot.last_instance_id
                if outcome.awaits_more and not outcome.reason:
                    job.reason = "The series lacks slices or ends inside the lungs, so more may be on their way."
                if outcome.result and job.awaits_corrections:
                    job.reason = "Some of its images were corrected, so the others may be on their way too."
        for snapshot, outcome in outcomes.items():
            if (obsolete := snapshot.row.folder) and obsolete != outcome.folder:
                shutil.rmtree(self.spool.results(snapshot.series.identity, obsolete), ignore_errors=True)

    def _snapshot(self, session: Session, job: Job, models: Mapping[str, str]) -> OpenJob:
        files = select(Instance.id, Instance.digest).filter_by(series_id=job.series_id).where(Instance.current())
        instances = session.execute(files).all()
        digests = sorted(content for _, content in instances if content)
        paths = tuple(self.spool.image(job.series.identity, content) for content in digests)
        key = digest(job.series.identity, *digests, *sorted(models.values()), job.revision)
        has_all_files = len(paths) == len(instances)
        return OpenJob(job, job.series, key, max(row.id for row in instances), paths if has_all_files else ())

    @contextmanager
    def _write(self) -> Iterator[tuple[Session, Study]]:
        with self.database.write() as session:
            study = session.get(Study, self._study_id)
            if study is None or study.lease != self._token:
                raise Superseded
            yield session, study
