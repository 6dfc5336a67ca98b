"""A patient's course: their standing results in the order of time, and each one's comparison as it is today.

The report, the page, the API, the CSV and the alerts all take their comparison from here. A published result keeps the
comparison that it was written with, which a late, corrected or withdrawn prior can put out of date.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from pydantic_core import to_jsonable_python
from sqlalchemy import select
from sqlalchemy.orm import Session

from pleura.node.findings import Findings, PriorMethod, Status, StudyTime, Visit, with_change
from pleura.node.findings.change import differs_materially
from pleura.node.findings.impression import impression
from pleura.node.grouping import grouped
from pleura.node.search import patients
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results, is_reviewed
from pleura.node.series.identity import is_placeholder
from pleura.node.storage.tables import Job, Series, Study

MAX_VISITS = 100
"""The most visits that a page or the API shows."""
Document = dict[str, Any]
Models = Mapping[str, str]


def models_key(models: Models) -> str:
    """The key of a set of weights in `Job.measured_again`."""
    return " ".join(sorted(models.values()))


@dataclass(frozen=True)
class _Result:
    """A standing result. Its findings are parsed only if they are needed."""

    job_id: int
    study_id: int
    document: Document
    measured_again: Document | None
    is_reviewed: bool
    patient: Patient

    @cached_property
    def published(self) -> Visit | None:
        if not (when := StudyTime.of(self.document)):
            return None
        return Visit(self.job_id, when, Findings.from_json(self.document), self.document["models"], self.is_reviewed)

    def visit(self, models: Models) -> Visit | None:
        """Take the measurement by `models` if there is one, but never in place of a reader's."""
        again = (self.measured_again or {}).get(models_key(models))
        if not again or not self.published or self.is_reviewed:
            return self.published
        return replace(self.published, findings=Findings.from_json(again), models=models, is_measured_again=True)


class Courses:
    """The courses of some patients, read in one query."""

    def __init__(self, session: Session, patient_ids: Iterable[str]) -> None:
        columns = Job.id, Study.id, Job.result, Job.measured_again, is_reviewed(), *patients.COLUMNS
        wanted = {each for each in patient_ids if not is_placeholder(each)}
        query = current_results().with_only_columns(*columns).where(Study.patient_id.in_(wanted))
        rows: Iterable[Any] = session.execute(query.order_by(Study.id, Job.id))
        self._results = {
            job_id: _Result(job_id, study_id, document, again, reviewed, Patient.stated(*patient))
            for job_id, study_id, document, again, reviewed, *patient in rows
        }
        self._by_patient_id = grouped(self._results.values(), lambda each: each.patient.id)

    @classmethod
    def of(cls, session: Session, *studies: Study) -> Self:
        return cls(session, (each.patient_id for each in studies))

    def visits(self, patient: Patient, models: Models, without_study: int | None = None) -> list[Visit]:
        """Return a visit for each of the patient's dated studies, oldest first, as measured by `models` if possible."""
        results = self._by_patient_id.get(patient.id, [])
        same = patient.same_person(each.patient for each in results)
        own = [each for each in results if each.patient in same and each.study_id != without_study and each.published]
        by_study = grouped(own, lambda each: each.study_id).values()
        best = (max(filter(None, (each.visit(models) for each in alike)), key=_worth) for alike in by_study)
        return sorted(best, key=lambda each: each.when.moment)

    def compared(self, job: Job) -> Findings:
        """Return the findings of a job's result, which need not be published yet, with today's comparison."""
        return self._compared(job.result or {}, Patient.of(job.series.study), job.series.study_id)

    def is_outdated(self, job: Job) -> bool:
        """Whether today's comparison differs enough from the one in the job's result to be worth a new report."""
        return differs_materially(Findings.from_json(job.result or {}), self.compared(job))

    def present(self, job_id: int, document: Document) -> Document:
        """Return the job's result.json with today's comparison. A replaced or withdrawn result stays as it was."""
        if "impression" not in document:  # An earlier release stored it.
            document = document | {"impression": impression(Findings.from_json(document))}
        own = self._results.get(job_id)
        if not own or (len(self._by_patient_id[own.patient.id]) == 1 and not document.get("prior_study_date")):
            return document
        findings = self._compared(document, own.patient, own.study_id)
        if not own.published or findings == own.published.findings:
            return document
        return document | to_jsonable_python(findings.as_json()) | {"impression": impression(findings)}

    def why_not_compared(self, patient: Patient) -> str | None:
        if not patient.is_identified:
            return "The patient's ID or name is a placeholder, so no other study is compared."
        if patient.is_ambiguous(each.patient for each in self._by_patient_id.get(patient.id, [])):
            return (
                "Two people have this ID and name, and the study lacks the sex or birth date that tells them apart, "
                "so no other study is compared."
            )
        return None

    def _compared(self, document: Document, patient: Patient, study_id: int) -> Findings:
        others = self.visits(patient, document["models"], without_study=study_id)
        return with_change(Findings.from_json(document), others, when=StudyTime.of(document), models=document["models"])


def _worth(visit: Visit) -> tuple[bool, int, int, int]:
    """Rank the results that one study has with `analysis.all_series`."""
    bounds = sum(found.effusion_status is Status.AT_LEAST for found in visit.findings.sides.values())
    return visit.is_reviewed, visit.assessed_sides, -bounds, visit.job_id


def history(session: Session, job: Job) -> list[Visit]:
    """Return the latest visits of the job's patient, oldest first, with the volumes that its comparison uses."""
    study = job.series.study
    models = job.result["models"] if job.result else {}
    return Courses.of(session, study).visits(Patient.of(study), models)[-MAX_VISITS:]


def prior_to_measure_again(session: Session, compared: Findings, models: Models) -> Job | None:
    """Return the prior's job if other weights measured it, `models` were never tried on it, and there is fluid."""
    has_fluid = any(found.has_fluid or found.prior_effusion_ml for found in compared.sides.values())
    prior = (
        session.get(Job, compared.prior_job) if has_fluid and compared.prior_method is PriorMethod.DIFFERENT else None
    )
    return prior if prior and models_key(models) not in (prior.measured_again or {}) else None


def comparison_note(session: Session, job: Job) -> str | None:
    """Return what a reader must know of a published result's comparison, besides the comparison itself."""
    study = job.series.study
    courses = Courses.of(session, study)
    change = what_changed(session, job, courses)
    stands = not job.replaced_by_id and not job.withdrawn_at
    sentences = [
        change and f"The report that was published {change}.",
        change and stands and "What is shown here is up to date.",
        courses.why_not_compared(Patient.of(study)),
        job.is_only_a_prior and "The node fetched this study as a prior, and has sent its result to no destination.",
    ]
    return " ".join(each for each in sentences if isinstance(each, str)) or None


def what_changed(session: Session, job: Job, courses: Courses) -> str | None:
    """Say what is no longer true of the comparison in the job's published result, as a clause about that report."""
    day = (job.result or {}).get("prior_study_date")
    if day and (fate := _fate_of_prior(session, job, day)):
        return f"was compared with a result {'' if fate == 'erased' else f'of {day} '}that has since been {fate}"
    if job.replaced_by_id or job.withdrawn_at or not courses.is_outdated(job):
        return None
    return f"has a comparison with the study of {day} that is out of date" if day else "quotes no prior"


def _fate_of_prior(session: Session, job: Job, day: str) -> str | None:
    if number := (job.result or {}).get("prior_job"):
        prior = session.get(Job, number)
    else:  # The first releases stored only the date.
        that_day = Study.patient_id == job.series.study.patient_id, Study.date == day.replace("-", "")
        published = select(Job).join(Series).join(Study).where(*that_day, Job.published_at.is_not(None))
        prior = session.scalar(published.order_by(Job.id.desc()).limit(1))
    while prior and prior.replaced_by_id and not prior.withdrawn_at:
        prior = session.get(Job, prior.replaced_by_id)
    return "erased" if prior is None else "withdrawn" if prior.withdrawn_at else None
