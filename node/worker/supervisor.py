"""Keeps one worker process running: replaces it when it dies, and kills it when it hangs."""

import logging
import multiprocessing
import os
import secrets
import signal
import socket
import threading
import time
from ctypes import Array, c_char, c_double
from multiprocessing.process import BaseProcess
from typing import Any

from pleura.nets.registry import ModelError
from pleura.node.health import heartbeats
from pleura.node.logs import configure_logging
from pleura.node.periodic import PeriodicThread, back_off_s
from pleura.node.settings import Settings, SettingsError
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Worker

log = logging.getLogger(__name__)

START_TIMEOUT_S = 600
LONGEST_PAUSE_S = 30
CAUSE_BYTES = 2048
NICENESS = 5
"""Workers run at a low priority: the networks use every core, and must not slow down a scanner that is sending."""
SPAWN = multiprocessing.get_context("spawn")  # Neither CUDA nor a process with threads survives a fork.


class Supervisor:
    def __init__(self, settings: Settings, database: Database, *, embedded: bool) -> None:
        self._settings, self._database, self._name = settings, database, ""
        self._place = {
            "host": socket.gethostname(),
            "embedded": embedded,
            "device_setting": settings.workers.device or "",
        }
        self._drain_deadline = float("inf")
        self._failed_starts = 0
        self._thread = PeriodicThread("supervisor", self._step)
        self._stopping = self._thread.stopping

    def start(self) -> None:
        self._thread.start()

    def drain(self, deadline: float) -> None:
        """Ask the worker to finish its current study and exit. It is killed at `deadline` (monotonic clock)."""
        self._drain_deadline = deadline
        self._thread.stop(deadline=0)

    def join(self) -> None:
        self._thread.join()

    def _step(self) -> float:
        if self._stopping.is_set():
            heartbeats.retire(self._database, Worker.name == self._name)
            return LONGEST_PAUSE_S  # Asking for a pause ends a thread that is stopping.
        self._failed_starts = 0 if self._run_worker() else self._failed_starts + 1
        return back_off_s(self._failed_starts, LONGEST_PAUSE_S)

    def _run_worker(self) -> bool:
        """Start a worker and wait until it ends. Return whether it became ready."""
        self._name = name = f"{self._place['host']}-{secrets.token_hex(3)}"
        first_deadline = time.monotonic() + START_TIMEOUT_S
        deadline, why_not_started = SPAWN.RawValue(c_double, first_deadline), SPAWN.RawArray(c_char, CAUSE_BYTES)
        arguments = (self._settings, name, self._place, deadline, why_not_started, logging.getLogger("pleura").level)
        process = SPAWN.Process(target=_work, args=arguments, daemon=True)
        process.start()
        ending, pid = self._watch(process, deadline), process.pid
        process.close()
        was_ready = deadline.value != first_deadline and not why_not_started.value
        if not was_ready:
            ending = f"it can't start: {why_not_started.value.decode(errors='ignore') or ending}"
        if not self._stopping.is_set():
            log.warning("Worker %s is being replaced: %s", name, ending)
        if was_ready:
            heartbeats.end(self._database, Worker.name == name, ending)
        else:
            device = self._settings.workers.device or "any device"
            heartbeats.beat(self._database, name, pid=pid, device=device, models={}, ended=ending, **self._place)
        return was_ready

    def _watch(self, process: BaseProcess, deadline: c_double) -> str:
        """Wait until the process ends, killing it if it misses its deadline. Return why it ended, as a clause."""
        while process.exitcode is None:
            if self._stopping.is_set():
                process.terminate()
            if time.monotonic() > min(deadline.value, self._drain_deadline):
                process.kill()
                process.join()
                return "the node stopped" if self._stopping.is_set() else "it hung"
            process.join(0.5)
        if process.exitcode == -signal.SIGKILL:
            return "it was killed, possibly for lack of memory"
        return f"it ended with status {process.exitcode}"


def _work(
    settings: Settings,
    name: str,
    place: dict[str, Any],
    deadline: c_double,
    why_not_started: "Array[c_char]",
    log_level: int,
) -> None:
    prepare_process(log_level)
    from pleura.nets.device import DeviceError  # Only this process imports torch.
    from pleura.node.worker.process import AnalysisWorker

    try:
        AnalysisWorker(settings, name, place, deadline).run()
        return
    except (DeviceError, ModelError, SettingsError) as error:
        cause = str(error)
    except Exception as error:
        log.exception("Worker %s can't start", name)
        cause = f"it raised {type(error).__name__}; see its log"
    why_not_started.value = cause.encode()[: CAUSE_BYTES - 1]
    os._exit(1)  # The queue's threads may have started, and would keep the process alive.


def prepare_process(log_level: int) -> None:
    """Set up a new process that is to run the networks."""
    os.nice(NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and the supervisor acts on it.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    configure_logging(log_level)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
