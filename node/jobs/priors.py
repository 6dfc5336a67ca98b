"""Looks in the archives for the latest earlier chest CT of each new study with fluid, and has it fetched.

The search begins once the study's result is published, so it delays neither that nor an alert. It keeps no state but
the time of its next look: each look works out from the archive's list and the node's own rows what is left to do.
"""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pleura.node.connections import Rejected, Unavailable
from pleura.node.findings import Findings, StudyTime
from pleura.node.findings.change import choose_prior
from pleura.node.intake.archives import Attributes, archive_for
from pleura.node.intake.study_search import find_studies
from pleura.node.jobs.actions import has_images, submit
from pleura.node.jobs.alerts import is_old
from pleura.node.jobs.erasure import was_erased
from pleura.node.search.course import Courses, prior_to_measure_again
from pleura.node.search.patients import Patient
from pleura.node.search.queries import current_results
from pleura.node.series.attributes import iso_study_time
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import NODE, OPEN, Fetch, Job, Series, Study, now

log = logging.getLogger(__name__)

MOST_TRIED = 3
"""Only the images show whether a study has the chest, so up to this many are fetched, one after another."""
PAUSE_S = 1
SHORTEST_WAIT, LONGEST_WAIT = timedelta(seconds=10), timedelta(hours=1)
CHEST = re.compile(r"chest|th?ora[xck]|lung|pulm|ctpa|\bcap\b|body", re.IGNORECASE)
ELSEWHERE = re.compile(
    r"head|brain|skull|sinus|facial|orbit|neck|spine|abd|pelvi|renal|kidney|liver|colon|extremit|\b(hip|knee|ankle|foot|"
    r"leg|hand|wrist|elbow|shoulder)",
    re.IGNORECASE,
)
RETURN_KEYS = ("IssuerOfPatientID", "PatientName", "PatientBirthDate", "PatientSex", "StudyDescription")


@dataclass(frozen=True)
class ArchivedStudy:
    archive: str
    uid: str
    when: StudyTime


def seek_prior(job: Job, settings: Settings) -> None:
    """Have the archives searched for the prior of a result that has just been published, if it needs one."""
    study = job.series.study
    has_fluid = any(found.has_fluid for found in Findings.from_json(job.result or {}).sides.values())
    is_searchable = Patient.of(study).is_identified and not re.search(r"[*?\\,]", study.patient_id)
    is_wanted = settings.archives and settings.analysis.fetch_priors and has_fluid and not job.restates_id
    if is_wanted and is_searchable and not is_old(job, settings):
        study.prior_search_at = now()


class PriorFinder:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database

    def step(self) -> float:
        with self._database.read() as session:
            due = select(Study).where(Study.prior_search_at <= now()).order_by(Study.prior_search_at)
            if not (study := session.scalar(due.limit(1))):
                return PAUSE_S
            job = session.scalar(current_results().where(Study.id == study.id).limit(1))
            is_wanted = job and self._settings.analysis.fetch_priors and not is_old(job, self._settings)
            when = StudyTime.of(job.result or {}) if job and is_wanted else None
        found, errors = self._search(Patient.of(study), when) if when else ([], [])
        with self._database.write() as session:
            if not (study := session.get(Study, study.id)):  # It was erased meanwhile.
                return 0
            study.prior_search_at = None
            if when and job and (job := session.get(Job, job.id)):
                for error in errors:
                    _record_once(session, job, error)
                if _fetch_next(session, job, when, found) or errors:
                    study.prior_search_at = now() + min(max(now() - study.received_at, SHORTEST_WAIT), LONGEST_WAIT)
        return 0

    def _search(self, patient: Patient, before: StudyTime) -> tuple[list[ArchivedStudy], list[str]]:
        """Return the patient's earlier studies that may show the chest, latest first, and why any search failed."""
        query = {"PatientID": patient.id, "StudyDate": f"-{before.day:%Y%m%d}", **dict.fromkeys(RETURN_KEYS, "")}
        matches: list[tuple[str, Attributes]] = []
        errors = []
        for name, peer in self._settings.archives.items():
            try:
                answer = find_studies(archive_for(peer, self._settings.dicom.ae_title), query)
                matches += [(name, each) for each in answer.matches]
            except (Rejected, Unavailable) as error:
                errors.append(f"{name} can't be searched: {error}")
        same = patient.same_person(_patient_of(each, patient) for _, each in matches)
        earlier = {
            each["StudyInstanceUID"]: ArchivedStudy(name, each["StudyInstanceUID"], when)
            for name, each in reversed(matches)
            if _patient_of(each, patient) in same and _may_show_chest(each["StudyDescription"])
            if (when := StudyTime.of(iso_study_time(each["StudyDate"], each["StudyTime"]))) and before.follows(when)
        }
        return sorted(earlier.values(), key=lambda each: each.when.moment, reverse=True), errors


def _patient_of(match: Attributes, asked_for: Patient) -> Patient:
    """Many archives return no issuer. The fetched images decide in the end whether the study is compared."""
    issuer = match["IssuerOfPatientID"] or asked_for.issuer
    return Patient.stated(
        match["PatientID"], issuer, match["PatientName"], match["PatientBirthDate"], match["PatientSex"]
    )


def _may_show_chest(description: str) -> bool:
    return bool(CHEST.search(description) or not ELSEWHERE.search(description))


def _fetch_next(session: Session, job: Job, when: StudyTime, earlier: Sequence[ArchivedStudy]) -> bool:
    """Fetch the study that would be a better prior than the node has. Return whether to look again afterwards."""
    study, models = job.series.study, (job.result or {})["models"]
    courses = Courses.of(session, study)
    known = choose_prior(courses.visits(Patient.of(study), models, without_study=study.id), when)
    earlier = [each for each in earlier if not was_erased(session, each.uid)]
    better = [each for each in earlier if not (known and known.assessed_sides) or each.when.follows(known.when)]
    for each in better[:MOST_TRIED]:
        states = session.scalars(select(Job.state).join(Series).join(Study).where(Study.uid == each.uid)).all()
        fetches = session.scalars(select(Fetch).filter_by(study_uid=each.uid)).all()
        if any(state in OPEN for state in states):
            return True
        if not (states or fetches) or any(not fetch.finished_at for fetch in fetches):
            _fetch(session, job, each)
            return True
    if prior := prior_to_measure_again(session, courses.compared(job), models):
        uid = prior.series.study.uid
        was_fetched = session.scalar(select(Fetch.id).where(Fetch.study_uid == uid, Fetch.due_at > study.received_at))
        archived = next((each for each in earlier if each.uid == uid), None)
        if archived and not was_fetched and not has_images(session, prior):
            _fetch(session, job, archived)
    return False


def _fetch(session: Session, job: Job, prior: ArchivedStudy) -> None:
    if submit(session, prior.archive, [prior.uid], NODE, for_job=job):
        job.record("fetching prior", f"from {prior.archive}")
    session.execute(update(Fetch).filter_by(study_uid=prior.uid, finished_at=None).values(is_prior=True))


def _record_once(session: Session, job: Job, error: str) -> None:
    if not session.scalar(job.events.select().filter_by(detail=error).limit(1)):
        job.record("prior delayed", error)
        log.warning("Job %d: the search for its prior will be tried again: %s", job.id, error)
