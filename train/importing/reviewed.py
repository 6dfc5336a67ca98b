"""The studies that readers have accepted or corrected on a node, as cases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from sqlalchemy.orm import Session

from pleura.node.findings import Findings
from pleura.node.intake.spool import Spool
from pleura.node.jobs.actions import has_images
from pleura.node.refusal import Refusal
from pleura.node.search.queries import current_results, is_reviewed
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Job, Series
from pleura.node.worker.measuring_again import DamagedImages, MeasuredSeries
from pleura.train.dataset import Dataset, Labeller
from pleura.train.importing.dicom import source_case_of
from pleura.train.importing.review_labels import reviewed_masks
from pleura.train.importing.source_case import LabelledImage, Refused, SourceCase
from pleura.train.source_key import SourceKey


class ReviewedStudies:
    """What a node has for one data set. The data set's private key tells what it has been given before."""

    def __init__(self, database: Database, spool: Spool, dataset: Dataset, source: str) -> None:
        """`source` names the node in the private key."""
        self._database, self._spool = database, spool
        self._key, self._source = SourceKey(dataset.folder), source
        self._stored = {case.id: case for case in dataset.cases_if_any()}
        known = {case: facts for case, facts in self._key.read().items() if case in self._stored}
        self._own = self._own_cases()
        # A manifest may have given a Patient ID another name, and that patient's further studies must follow.
        self._patient_keys = {
            facts["patient_id"].casefold(): self._stored[case].patient
            for case, facts in known.items()
            if facts.get("patient_id")
        }
        self.job_ids: dict[str, int] = {}
        """The job of each case that `new_cases` has yielded, by the case's origin."""

    def new_cases(self) -> Iterator[SourceCase | Refused]:
        """Yield each reviewed result that stands, has its images, and is not in the data set as it is now."""
        added = set(self._own.values())
        reviewed = current_results().where(is_reviewed(), Series.has_files())
        for job_id in self._database.column(reviewed.with_only_columns(Job.id).order_by(Job.id)):
            with self._database.read() as session:
                job = session.scalar(reviewed.where(Job.id == job_id))  # It may have been withdrawn by now.
                if not job or job.id in added or not has_images(session, job):
                    continue
            self.job_ids[_origin(job)] = job.id
            try:
                yield self._case(job)
            except (Refusal, DamagedImages, OSError) as error:
                yield Refused(_origin(job), getattr(error, "strerror", None) or str(error))

    def outdated_cases(self) -> list[str]:
        """The cases from this node whose outlines no reviewed result has any longer, as after a withdrawal."""
        return [case for case, job_id in self._own_cases().items() if job_id is None]

    def _own_cases(self) -> dict[str, int | None]:
        """For each case from this node, the job whose reviewed result stands and has the case's outlines, if any."""
        with self._database.read() as session:
            return {
                case: _standing_job(session, int(facts["origin"].split()[1]), facts["series_uid"])
                for case, facts in self._key.read().items()
                if case in self._stored and facts.get("source") == self._source
            }

    def _case(self, job: Job) -> SourceCase:
        measured = MeasuredSeries(self._database, self._spool, job)
        case = source_case_of(measured.candidate, _origin(job), partial(_read, measured))
        other = None if case.id in self._own else self._stored.get(case.id)
        if other and Labeller.EXPERT in other.labelled.values():
            raise Refusal(
                f"The data set has an expert's labels of it from elsewhere; to replace them, delete {case.id}.json."
            )
        return replace(case, patient_key=self._patient_keys.get(case.identity.casefold()))


def _standing_job(session: Session, job_id: int, series_uid: str) -> int | None:
    """Follow a job to the reviewed result that has its outlines now. That may be a later one, such as the verified."""
    added = session.get(Job, job_id)
    if not added or added.series.uid != series_uid:  # After a restore, the number may be another study's.
        return None
    job = session.scalar(current_results().where(is_reviewed(), Job.series_id == added.series_id))
    if not job or job is added:
        return job.id if job else None
    has_same_outlines = job.correction_id == added.correction_id and job.outline_checksums == added.outline_checksums
    return job.id if has_same_outlines else None


def _origin(job: Job) -> str:
    return f"job {job.id}"


def _read(measured: MeasuredSeries) -> LabelledImage:
    labels, original = measured.shown_labels(measured.result), measured.original
    if labels is None:
        raise Refusal("Its outlines were deleted with its images; run it again, and have it reviewed.")
    volume, findings = measured.candidate.load().volume, Findings.from_json(measured.result.result or {})
    before = measured.shown_labels(original) if findings.corrections else labels
    masks = reviewed_masks(volume.grid, labels, findings, before, Findings.from_json(original.result or {}))
    return LabelledImage(volume.hu, volume.grid, masks)
