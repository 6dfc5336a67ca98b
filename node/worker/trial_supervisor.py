"""Tries the candidate weights on one study after another, while the node has nothing else to do.

Each trial has a process of its own, which is killed as soon as an image or a request arrives. That frees its cores and
its memory at once, even in the middle of a network, and a candidate that crashes or hangs costs no worker.
"""

import logging
import time
from collections.abc import Mapping
from multiprocessing.process import BaseProcess

from pleura.nets.registry import ModelError, Registry
from pleura.node.intake.spool import Spool
from pleura.node.jobs.dispatch import is_busy
from pleura.node.jobs.trials import claim_trial, end_trial, put_back
from pleura.node.periodic import PeriodicThread
from pleura.node.refusal import Refusal
from pleura.node.search.course import models_key
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Trial, TrialState
from pleura.node.worker.supervisor import SPAWN, prepare_process

log = logging.getLogger(__name__)

WATCH_EVERY_S, IDLE_PAUSE_S, PAUSE_AFTER_ERROR_S = 0.1, 5, 300


class TrialSupervisor:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._thread = PeriodicThread("trial supervisor", self.step)

    def start(self) -> None:
        self._thread.start()

    def drain(self, deadline: float) -> None:
        """End the trial in hand at once. It is made again after the next start."""
        self._thread.stop(deadline=0)

    def join(self) -> None:
        self._thread.join()

    def step(self) -> float:
        try:
            versions = Registry().candidate_versions()
        except ModelError as error:
            log.error("The candidate weights are not tried. %s", error)
            return PAUSE_AFTER_ERROR_S
        if not versions or self._must_give_way():
            return IDLE_PAUSE_S
        if not (trial := claim_trial(self._database, self._settings, models_key(versions))):
            return IDLE_PAUSE_S
        arguments = (self._settings, trial, versions, logging.getLogger("pleura").level)
        process = SPAWN.Process(target=_try, args=arguments, name="trial", daemon=True)
        process.start()
        try:
            failure = self._watch(process)
        finally:
            process.kill()
            process.join()
            process.close()
        if failure is None:
            put_back(self._database, trial)
            return IDLE_PAUSE_S
        end_trial(self._database, trial, TrialState.FAILED, error=failure)
        return 0

    def _must_give_way(self) -> bool:
        return self._thread.stopping.is_set() or is_busy(self._database)

    def _watch(self, process: BaseProcess) -> str | None:
        """Wait for the process. Return None if it must give way, or else the error for a trial without an outcome."""
        deadline = time.monotonic() + self._settings.workers.job_timeout_s
        while not self._must_give_way():
            if process.exitcode is not None:
                return f"Its process ended with status {process.exitcode}; see the node's log."
            if time.monotonic() > deadline:
                return "It took longer than `workers.job_timeout_s`."
            process.join(WATCH_EVERY_S)
        return None


def _try(settings: Settings, trial: Trial, versions: Mapping[str, str], log_level: int) -> None:
    prepare_process(log_level)
    from pleura.nets.device import DeviceError  # Only this process imports torch.
    from pleura.nets.segmenter import Segmenter
    from pleura.node.worker.measuring_again import DamagedImages
    from pleura.node.worker.trial import run_trial

    database = Database(settings)
    try:
        run_trial(database, Spool(settings), trial, Segmenter.load(None, device=settings.workers.device, **versions))
    except (DamagedImages, DeviceError, ModelError, Refusal) as error:
        end_trial(database, trial, TrialState.FAILED, error=str(error))
