"""Checks everything that the node depends on, and says how to fix each problem. No check stores anything remotely."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shutil import disk_usage

import torch

from pleura.nets.device import CPU, DeviceError, choose_device
from pleura.nets.phantom import chest_phantom
from pleura.nets.registry import ModelError
from pleura.nets.segmenter import Segmenter
from pleura.node.connections import Rejected, Unavailable, server_context
from pleura.node.health import heartbeats, problems
from pleura.node.health.report import count_jobs
from pleura.node.intake.spool import Spool
from pleura.node.jobs import queue
from pleura.node.probes import peer_checks
from pleura.node.settings import Settings, SettingsError
from pleura.node.settings.http import Oidc
from pleura.node.settings.server import ServerTls
from pleura.node.storage.database import Database
from pleura.node.storage.tables import OPEN, State
from pleura.node.worker.inference import CheckedSegmenter


@dataclass(frozen=True)
class CheckResult:
    subject: str
    healthy: bool
    text: str


def examine(settings: Settings) -> Iterator[CheckResult]:
    checks: dict[str, Callable[[], str | None]] = {
        name: partial(check, settings)
        for name, check in {"device": _device, "weights": _weights, "disk": _disk, "database": _database}.items()
    }
    for name, server in {"dicom": settings.dicom, "http": settings.http}.items():
        if tls := server.tls:
            checks[f"{name}.tls"] = partial(_tls, tls)
    if oidc := settings.http.oidc:
        checks["http.oidc"] = partial(_provider, oidc)
    checks |= {check.subject: check.run for check in peer_checks(settings)}
    for subject, check in checks.items():
        yield (result := _run(subject, check))
        if subject == "database" and result.healthy and _has_database(settings):
            yield _workers(settings)
            yield _withdrawals(settings)


def _run(subject: str, check: Callable[[], str | None]) -> CheckResult:
    try:
        return CheckResult(subject, True, check() or "answers")
    except (DeviceError, ModelError, SettingsError, Rejected) as error:
        return CheckResult(subject, False, str(error))
    except Unavailable as error:
        advice = "" if ";" in str(error) else "; check its address, that it is running, and any firewall between"
        return CheckResult(subject, False, f"{error}{advice}.")
    except OSError as error:
        return CheckResult(subject, False, f"{error}; check the path, and that this user may write there.")


def _device(settings: Settings) -> str:
    segmenter = None
    with suppress(ModelError):  # The check of the weights reports this.
        segmenter = CheckedSegmenter(settings.workers.device)
    device, warning = (segmenter.device, segmenter.warning) if segmenter else choose_device(settings.workers.device)
    if warning:
        raise DeviceError(f'{warning} To stay on the CPU, set workers.device = "cpu".')
    if device == CPU:
        return f"CPU; threads: {torch.get_num_threads()}"
    return torch.cuda.get_device_name(device) + (", which draws the phantom as the CPU does" if segmenter else "")


def _weights(_: Settings) -> str:
    segmenter = Segmenter.load(device=CPU)
    if not segmenter(chest_phantom()[0]).any():
        raise ModelError("The weights find no lungs in the phantom; use `pleura models rollback`.")
    return f"{', '.join(segmenter.versions.values())} are intact, and find the phantom's lungs"


def _tls(tls: ServerTls) -> str:
    server_context(tls)
    return "the certificate and its key match"


def _provider(settings: Oidc) -> str:
    from pleura.node.web.oidc import Provider  # Authlib takes a while to import.

    return Provider(settings).check()


def _disk(settings: Settings) -> str:
    folder = next(each for each in (settings.spool_dir, *settings.spool_dir.parents) if each.exists())
    if folder == settings.spool_dir:
        Spool(settings)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        Path(scratch, "file").touch()
        try:
            os.link(Path(scratch, "file"), Path(scratch, "link"))
        except OSError:
            raise SettingsError(f"{folder} has no hard links; put data_dir on ext4, XFS, ZFS or NFS.") from None
    free_gb = disk_usage(folder).free / 2**30
    if free_gb <= settings.spool.min_free_gb:
        raise SettingsError(
            f"Only {free_gb:.1f} GB are free in {folder}, so images are rejected; "
            "make room, or lower spool.keep_images_hours."
        )
    return f"{free_gb:.0f} GB free in {folder}"


def _has_database(settings: Settings) -> bool:
    return bool(settings.database_url) or settings.spool_dir.exists()


def _database(settings: Settings) -> str:
    if not _has_database(settings):
        return "SQLite, which `pleura serve` will create"
    with closing(Database(settings)) as database:
        database.check()
        if queue.is_damaged(database):
            raise SettingsError("queue.db is damaged; restart `pleura serve`, which rebuilds it, and then any workers.")
        with database.read() as session:
            stuck = count_jobs(session, [State.FAILED, State.UNDELIVERED])
    kind = "SQLite, intact" if database.is_sqlite else "PostgreSQL"
    return f"{kind}; jobs failed or undelivered: {stuck}"


def _workers(settings: Settings) -> CheckResult:
    """Having no worker is a fault only while jobs wait, since the node may be stopped or still starting."""
    with closing(Database(settings)) as database, database.read() as session:
        alive = [each.name for each in heartbeats.alive(session, settings)]
        faults = [
            f"The worker on {each.host} ({each.device}) is down: {heartbeats.cause(each).rstrip('.')}."
            for each in heartbeats.down(session, alive)
        ]
        if not alive and count_jobs(session, OPEN):
            faults.append("Jobs are waiting, and no worker is ready; start `pleura serve` or `pleura worker`.")
    return CheckResult("workers", not faults, " ".join(faults) or f"{len(alive)} ready")


def _withdrawals(settings: Settings) -> CheckResult:
    with closing(Database(settings)) as database, database.read() as session:
        faults = [
            f"{problem['title']}. {problem['detail']}"
            for name in settings.effective_destinations
            for problem in problems.of_withdrawals(session, name)
        ]
    return CheckResult("withdrawals", not faults, " ".join(faults) or "none was refused in the last week")
