"""Works out which studies an erasure takes, and describes them to the user who must confirm it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select
from sqlalchemy.orm import Session
from typing_extensions import TypedDict

from pleura.node.export.summaries import documented
from pleura.node.jobs.actions import Declined, get_job, record_listing
from pleura.node.jobs.data_set_copies import data_sets_with
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results
from pleura.node.series.identity import normalise_name
from pleura.node.storage.tables import Delivery, Job, Series, Study, TransferState

Scope = Literal["study", "patient"]


@documented
class StudySummary(TypedDict):
    """One study, with the numbers of its jobs."""

    patient_id: str
    patient_name: str
    accession: str
    study_date: str
    jobs: list[int]


@documented
class Preview(TypedDict):
    """What an erasure would delete."""

    studies: list[StudySummary]
    spared: list[StudySummary]
    """Studies that would stay, although they have the patient's ID or some of the images: they may be another's."""
    quoting: list[StudySummary]
    """Studies that would stay, and whose published reports may quote the date and volumes of an erased one."""
    pending_deliveries: int
    """How many deliveries would never be sent."""
    data_sets: list[str]
    """The folders that `pleura data add-reviewed` copied one of the studies into. An erasure doesn't reach them."""


@dataclass(frozen=True)
class Extent:
    """What an erasure takes."""

    studies: Sequence[Study]
    spared: Sequence[Study]


def find_extent(session: Session, study: Study, scope: Scope) -> Extent:
    """Find the study or all of its patient's, and what the same images were filed as before they were corrected."""
    related = _with_same_id(session, study) if scope == "patient" else [study]
    studies = [each for each in related if each is study or _is_confirmed(each, study)]
    for each in studies:  # The list grows, since an identity may have been corrected twice.
        series = select(Series.id).filter_by(study_id=each.id)
        for former in session.scalars(select(Study).join(Series).where(Series.refiled_as_id.in_(series))).unique():
            related.append(former)
            if former not in studies and not session.scalar(current_results().where(Study.id == former.id).limit(1)):
                studies.append(former)
    return Extent(studies, [each for each in dict.fromkeys(related) if each not in studies])


def preview(session: Session, job_id: int, scope: Scope, actor: str) -> Preview:
    extent = find_extent(session, get_job(session, job_id).series.study, scope)
    parts = extent.studies, extent.spared, _quoting(session, extent.studies)
    studies, spared, quoting = ([_summary(session, study) for study in part] for part in parts)
    record_listing(session, [job for study in studies + spared + quoting for job in study["jobs"]], actor)
    job_ids = [job for study in studies for job in study["jobs"]]
    own = Delivery.job_id.in_(job_ids)
    pending = session.scalars(select(func.count()).where(own, Delivery.state == TransferState.PENDING)).one()
    return {
        "studies": studies,
        "spared": spared,
        "quoting": quoting,
        "pending_deliveries": pending,
        "data_sets": data_sets_with(session, job_ids),
    }


def _quoting(session: Session, erased: Sequence[Study]) -> list[Study]:
    """A report quotes its prior in words, and each earlier study in its curve."""
    others = Study.patient_id.in_({each.patient_id for each in erased}), Study.id.not_in([each.id for each in erased])
    published = select(Study, Job.result).select_from(Job).join(Series).join(Study).where(Job.published_at.is_not(None))
    found = [
        study
        for study, result in session.execute(published.where(*others).order_by(Study.date))
        if (prior_date := ((result or {}).get("prior_study_date") or "").replace("-", ""))
        if any("" < each.date <= prior_date and Patient.of(each).agrees_with(Patient.of(study)) for each in erased)
    ]
    return list(dict.fromkeys(found))


def _summary(session: Session, study: Study) -> StudySummary:
    jobs = session.scalars(select(Job.id).join(Series).where(Series.study_id == study.id).order_by(Job.id))
    return {
        "patient_id": study.patient_id,
        "patient_name": study.patient_name,
        "accession": study.accession,
        "study_date": study.date,
        "jobs": list(jobs),
    }


def _with_same_id(session: Session, study: Study) -> list[Study]:
    if not Patient.of(study).is_identified:
        raise Declined("This study's patient ID or name is a placeholder, so its patient's other studies are unknown.")
    wanted = normalise_name(study.patient_id)
    every_id = session.execute(select(Study.id, Study.patient_id).order_by(Study.id)).all()
    return [session.get_one(Study, number) for number, patient_id in every_id if normalise_name(patient_id) == wanted]


def _is_confirmed(one: Study, other: Study) -> bool:
    """Whether two studies with one patient ID are one person's. Unlike a comparison, this allows a changed name."""
    issuers, birth_dates = (
        {one.patient_issuer, other.patient_issuer},
        {one.patient_birth_date, other.patient_birth_date},
    )
    is_contradicted = len(issuers - {""}) > 1 or len(birth_dates - {""}) > 1
    has_same_name = normalise_name(one.patient_name) == normalise_name(other.patient_name)
    return not is_contradicted and (has_same_name or "" not in birth_dates)
