"""A patient's course: their standing results in the order of time, and each one's comparison as it is today.

The report, the page, the API, the CSV and the alerts all take their comparison from here.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from sqlalchemy.orm import Session

from pleura.node.findings import Findings, Status, StudyTime, Visit
from pleura.node.grouping import grouped
from pleura.node.search import patients
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results
from pleura.node.storage.tables import Job, Study

MAX_VISITS = 100
"""The most visits that a page or the API shows."""
Document = dict[str, Any]
Models = Mapping[str, str]


@dataclass(frozen=True)
class _Result:
    """A standing result. Its findings are parsed only if they are needed."""

    job_id: int
    study_id: int
    document: Document
    is_accepted: bool
    patient: Patient

    @cached_property
    def visit(self) -> Visit | None:
        if not (when := StudyTime.of(self.document)):
            return None
        findings = Findings.from_json(self.document)
        return Visit(self.job_id, when, findings, self.document["models"], self.is_accepted)


class Courses:
    """The courses of some patients, read in one query."""

    def __init__(self, session: Session, patient_ids: Iterable[str]) -> None:
        columns = Job.id, Study.id, Job.result, Job.accepted_at.is_not(None), *patients.COLUMNS
        query = current_results().with_only_columns(*columns).where(Study.patient_id.in_(set(patient_ids)))
        rows = session.execute(query.order_by(Study.id, Job.id))
        results = (_Result(*row[:4], Patient.stated(*row[4:])) for row in rows)
        self._by_patient_id = grouped(results, lambda each: each.patient.id)

    @classmethod
    def of(cls, session: Session, *studies: Study) -> Self:
        return cls(session, (each.patient_id for each in studies if Patient.of(each).is_identified))

    def visits(self, patient: Patient, without_study: int | None = None) -> list[Visit]:
        """Return one visit for each of the patient's dated studies, oldest first."""
        results = self._by_patient_id.get(patient.id, [])
        same = patient.same_person(each.patient for each in results)
        own = [each for each in results if each.patient in same and each.study_id != without_study and each.visit]
        by_study = grouped(own, lambda each: each.study_id).values()
        best = (max((each.visit for each in alike if each.visit), key=_worth) for alike in by_study)
        return sorted(best, key=lambda each: each.when.moment)


def _worth(visit: Visit) -> tuple[bool, int, int, int]:
    """Rank the results that one study has with `analysis.all_series`."""
    bounds = sum(found.effusion_status is Status.AT_LEAST for found in visit.findings.sides.values())
    return visit.is_reviewed, visit.assessed_sides, -bounds, visit.job_id


def history(session: Session, study: Study) -> list[Job]:
    """Return the jobs of the patient's latest visits, oldest first."""
    visits = Courses.of(session, study).visits(Patient.of(study))
    return [session.get_one(Job, each.job_id) for each in visits[-MAX_VISITS:]]
