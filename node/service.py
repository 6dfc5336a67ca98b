"""Assembles the parts of the node, starts them, and shuts them down in order."""

import gc
import logging
import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from sqlalchemy.exc import DBAPIError

from pleura.node.audit import outbox
from pleura.node.audit.syslog import SyslogForwarder
from pleura.node.delivery import commitment
from pleura.node.delivery.worker import DeliveryWorker
from pleura.node.health import heartbeats
from pleura.node.intake.listener import Listener
from pleura.node.intake.spool import Spool
from pleura.node.jobs import recovery
from pleura.node.jobs.deliveries import activate_destinations
from pleura.node.jobs.fetching import Fetcher
from pleura.node.jobs.priors import PriorFinder
from pleura.node.jobs.queue import Queue
from pleura.node.jobs.scheduler import Scheduler
from pleura.node.periodic import PeriodicThread
from pleura.node.probes import Prober, peer_checks
from pleura.node.secret import store_link
from pleura.node.settings import Settings, SettingsError
from pleura.node.settings.http import Http
from pleura.node.settings.schema import Dicom
from pleura.node.storage.database import Database
from pleura.node.storage.lock import locked_data_dir
from pleura.node.storage.tables import Worker
from pleura.node.web.app import make_app
from pleura.node.web.server import WebServer
from pleura.node.worker.supervisor import Supervisor
from pleura.node.worker.trial_supervisor import TrialSupervisor

log = logging.getLogger(__name__)


class Node:
    """Everything that `pleura serve` runs. Make one with `running_node`."""

    def __init__(self, settings: Settings, spool: Spool, database: Database, queue: Queue) -> None:
        self.settings, self.spool, self.database = settings, spool, database
        with _binding("dicom", settings.dicom):
            self._listener = Listener(settings.dicom, spool, commitment.report_handler(settings, database))
        with _binding("http", settings.http):
            self._web = WebServer(settings.http, make_app(settings, spool, database, self.troubles))
        self._deliveries = [
            PeriodicThread(f"delivery to {name}", DeliveryWorker(name, settings, database, spool).step)
            for name in settings.effective_destinations
        ]
        scheduler = Scheduler(settings, database, spool, queue, on_published=self._wake_deliveries)
        self._scheduler = PeriodicThread("scheduler", scheduler.step, wake=spool.arrived)
        self._fetchers = [
            PeriodicThread("fetcher", Fetcher(settings, database, spool).step),
            PeriodicThread("search for priors", PriorFinder(settings, database).step),
        ]
        self._forwarders = [
            PeriodicThread("forwarding of the audit trail", SyslogForwarder(server, database).step)
            for server in filter(None, [settings.syslog])
        ]
        self._probers = [Prober(check, database).thread for check in peer_checks(settings) if check.every_s]
        self._supervisors = _supervisors(settings, database, settings.workers.count, embedded=True)

    def start(self) -> None:
        heartbeats.end(self.database, Worker.embedded.is_(True), "the node was stopped without warning")
        heartbeats.retire(self.database, Worker.embedded.is_(True))
        activate_destinations(self.settings, self.database)
        for supervisor in self._supervisors:
            supervisor.start()
        store_link(self.settings)
        self._listener.start()
        self._web.start()
        for thread in (self._scheduler, *self._fetchers, *self._deliveries, *self._forwarders, *self._probers):
            thread.start()
        dicom, http = self.settings.dicom, self.settings.http
        log.info(
            "Listening as %s on %s:%d, and for HTTP on %s:%d",
            dicom.ae_title,
            dicom.host,
            dicom.port,
            http.host,
            http.port,
        )
        log.info(
            "Data is in %s; results go to: %s", self.settings.data_dir, ", ".join(self.settings.effective_destinations)
        )

    def drain(self) -> None:
        """Stop the parts in the order in which data flows. Unfinished work is stored, and resumes at the next start."""
        log.info("Draining")
        deadline = time.monotonic() + self.settings.drain_s
        for supervisor in self._supervisors:
            supervisor.drain(deadline)
        for thread in (*self._fetchers, *self._probers):
            thread.stop(deadline=0)
        self._listener.stop(deadline)
        self._web.stop(deadline)
        for supervisor in self._supervisors:
            supervisor.join()
        for thread in (self._scheduler, *self._deliveries, *self._forwarders):
            thread.stop(deadline)

    def troubles(self) -> list[str]:
        """Return the reasons why the node can't take work now. The list is empty if it can."""
        found = [trouble for trouble in (self.spool.trouble(), self.database.trouble()) if trouble]
        found += [f"the {thread.name} is failing" for thread in (self._scheduler, *self._deliveries) if thread.failing]
        try:
            with self.database.read() as session:
                return found if heartbeats.alive(session, self.settings) else [*found, "no worker is ready"]
        except DBAPIError:
            return found if self.database.trouble() in found else [*found, "the database can't be reached"]

    def _wake_deliveries(self) -> None:
        for thread in self._deliveries:
            thread.wake.set()


@contextmanager
def running_node(settings: Settings) -> Iterator[Node]:
    with ExitStack() as held:
        held.enter_context(locked_data_dir(settings))
        database = held.enter_context(closing(Database(settings, create=True)))
        with database.write() as session:
            outbox.activate(session, f"{settings.dicom.ae_title}@{socket.gethostname()}" if settings.syslog else None)
        if database.was_empty and settings.spool_dir.exists():
            recovery.report(database, "The database was missing or empty, so the earlier jobs are gone.")
        spool = Spool.prepare(settings)
        node = Node(settings, spool, database, held.enter_context(closing(Queue(database))))
        held.enter_context(_frozen_heap())
        node.start()
        held.callback(node.drain)
        yield node


@contextmanager
def running_workers(settings: Settings) -> Iterator[None]:
    """Run workers for a `pleura serve` that runs elsewhere, sharing its database and its spool."""
    Spool(settings)
    with closing(Database(settings)) as database:
        supervisors = _supervisors(settings, database, max(settings.workers.count, 1), embedded=False)
        for supervisor in supervisors:
            supervisor.start()
        yield
        for supervisor in supervisors:
            supervisor.drain(time.monotonic() + settings.drain_s)
        for supervisor in supervisors:
            supervisor.join()


def _supervisors(
    settings: Settings, database: Database, count: int, *, embedded: bool
) -> list[Supervisor | TrialSupervisor]:
    """One for each worker, and one for the candidate weights on any machine that has a worker."""
    workers = [Supervisor(settings, database, embedded=embedded) for _ in range(count)]
    return [*workers, TrialSupervisor(settings, database)] if workers else []


def stop_request() -> threading.Event:
    """Return an event that SIGTERM or Ctrl-C sets. A second signal ends the process at once, which is also safe."""
    requested = threading.Event()

    def request(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        requested.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, request)
    return requested


@contextmanager
def _frozen_heap() -> Iterator[None]:
    """Exempt what the libraries hold from garbage collection, which would make senders wait while it walks it all."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@contextmanager
def _binding(section: str, server: Dicom | Http) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SettingsError(
            f"Can't listen on {server.host}:{server.port}: {error.strerror}; choose another with --{section}-port."
        ) from None
