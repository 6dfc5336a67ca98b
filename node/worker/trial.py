"""Runs candidate weights on the images of a published result, and stores only their volumes."""

from collections.abc import Iterable

from pleura.nets.patient_keys import patient_key
from pleura.nets.registry import Registry
from pleura.node.analysis import Segment, analyse
from pleura.node.intake.spool import Spool
from pleura.node.jobs.trials import end_trial
from pleura.node.series import PassedOver
from pleura.node.storage.database import Database
from pleura.node.storage.quality import fluid_ml
from pleura.node.storage.tables import Job, Trial, TrialState
from pleura.node.worker.measuring_again import MeasuredSeries


def run_trial(database: Database, spool: Spool, trial: Trial, segmenter: Segment) -> None:
    """Raises `Refusal` or `DamagedImages` if the images are no longer those that the result was made from."""
    with database.read() as session:
        job = session.get_one(Job, trial.job_id)
        differing = set(trial.models.split()) ^ set((job.result or {})["models"].values())
        is_seen = _was_trained_on(job.series.study.patient_id, differing)
    analysis = analyse(MeasuredSeries(database, spool, job).candidate, segmenter, lambda _: None, allow_children=True)
    if isinstance(analysis, PassedOver):
        end_trial(database, trial, TrialState.REFUSED)
        return
    right_ml, left_ml = map(fluid_ml, analysis.findings.sides.values())
    end_trial(database, trial, TrialState.DONE, right_ml=right_ml, left_ml=left_ml, is_seen=is_seen)


def _was_trained_on(patient_id: str, versions: Iterable[str]) -> bool:
    registry = Registry()
    return any(patient_key(patient_id) in registry.card(each).data.patients for each in versions if each in registry)
