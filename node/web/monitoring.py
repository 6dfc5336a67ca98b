"""The node's health for a probe, a script and Prometheus. All figures come from the tables, so they hold for workers on
other machines and across restarts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from fastapi import APIRouter, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.registry import Collector
from sqlalchemy.exc import DBAPIError

from pleura.node.health.schema import Area, Health
from pleura.node.quality.schema import Quality
from pleura.node.web.access import Monitor
from pleura.node.web.site import Here, Site

router = APIRouter(tags=["Monitoring"])


@router.get("/healthz")
def probe(site: Here) -> JSONResponse:
    """200 when the node can take work, and otherwise 503 with the causes. It needs no password."""
    found = site.troubles()
    return JSONResponse({"status": "unready" if found else "ok", "troubles": found}, 503 if found else 200)


@router.get("/api/health")
def health(site: Here, _: Monitor) -> Health:
    """What is wrong, the queue, the workers with their devices and models, the disk, the peers and the senders."""
    return site.health()


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(site: Here, _: Monitor) -> Response:
    """The same for Prometheus, each named `pleura_*`."""
    registry = CollectorRegistry()
    registry.register(_Gauges(site))
    ProcessCollector("pleura", registry=registry)
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")


class _Gauges(Collector):
    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> Iterator[Metric]:
        yield _gauge("ready", "1 if the node can take work.", [({}, not self._site.troubles())])
        with suppress(DBAPIError):  # pleura_ready tells of it.
            found = self._site.health()
            yield from _of_node(found)
            yield from _of_workers(found)
            yield from _of_peers(found)
            yield from _of_senders(found)
            yield from _of_quality(self._site.quality())


def _of_node(found: Health) -> Iterator[Metric]:
    yield _gauge("jobs", "Jobs in each state.", [({"state": state}, count) for state, count in found["jobs"].items()])
    for name, meaning, value in (
        ("fetches_pending", "Old studies that are yet to be fetched.", found["fetches"]),
        ("longest_wait_seconds", "The longest that a live job has waited for its outcome.", found["longest_wait_s"]),
        ("usual_job_seconds", "First image to last delivery: the median of the latest jobs.", found["usual_time_s"]),
        ("last_job_timestamp_seconds", "When the newest job began.", _seconds(found["last_job_at"])),
        ("workers", "Workers that are alive.", len(found["workers"])),
        ("disk_free_bytes", "Free space on the spool's file system.", found["disk"]["free_bytes"]),
        ("disk_total_bytes", "The size of the spool's file system.", found["disk"]["total_bytes"]),
        ("disk_reserve_bytes", "With less free space, images are turned away.", found["disk"]["reserve_bytes"]),
    ):
        yield _gauge(name, meaning, [({}, value)])
    areas = Counter(each["area"] for each in found["problems"])
    yield _gauge("problems", "What the Health page lists.", [({"area": area.value}, areas[area]) for area in Area])


def _of_workers(found: Health) -> Iterator[Metric]:
    workers = [{"worker": each["name"], "device": each["device"], **each["models"]} for each in found["workers"]]
    yield _gauge("worker_info", "Each worker's device and model versions.", [(labels, 1) for labels in workers])
    down = Counter((each["host"], each["device"]) for each in found["workers_down"])
    places = [({"host": host, "device": device}, count) for (host, device), count in down.items()]
    yield _gauge("workers_down", "Workers that died or can't start, and are not replaced.", places)
    hosts = {each["host"] for each in found["workers"] if each["warning"]}
    yield _gauge(
        "gpu_unused", "1 while a worker uses the CPU in place of a GPU.", [({"host": each}, 1) for each in hosts]
    )


def _of_peers(found: Health) -> Iterator[Metric]:
    peers = [({"destination": each["name"]}, each) for each in found["destinations"]]
    yield _gauge("deliveries_pending", "Objects yet to be sent.", [(to, each["pending"]) for to, each in peers])
    yield _gauge("deliveries_rejected", "Objects rejected for good.", [(to, each["rejected"]) for to, each in peers])
    yield _gauge(
        "destination_failing", "1 while sending or its check fails.", [(to, bool(each["error"])) for to, each in peers]
    )
    archives = [({"archive": each["name"]}, bool(each["error"])) for each in found["archives"]]
    yield _gauge("archive_failing", "1 while its check fails.", archives)
    if syslog := found["syslog"]:
        yield _gauge("audit_messages_pending", "Audit messages yet to be sent to syslog.", [({}, syslog["pending"])])


def _of_senders(found: Health) -> Iterator[Metric]:
    senders = [({"sender": each["name"]}, each) for each in found["senders"]]
    heard = [(labels, _seconds(each["heard_at"])) for labels, each in senders]
    yield _gauge("sender_last_heard_timestamp_seconds", "When its latest image came.", heard)
    silent = [(labels, each["silent"]) for labels, each in senders]
    yield _gauge("sender_silent", "1 while a regular sender's pause is far longer than usual.", silent)


def _of_quality(found: Quality) -> Iterator[Metric]:
    """The report bounds each list, and so the labels."""
    lists = {"month": found["months"], "scanner": found["scanners"], "models": found["models"]}
    groups: list[tuple[dict[str, str], Any]] = [
        ({"by": by, "group": each["name"]}, each) for by, listed in lists.items() for each in listed
    ]
    for name, meaning in {
        "studies": "CT studies with a result or a refusal.",
        "refused": "Studies that were refused.",
        "with_fluid": "Results in which the networks found fluid.",
        "not_assessed": "Results with a side that the networks did not assess.",
        "accepted": "Results that a reader accepted as they were.",
        "corrected": "Results that a reader corrected.",
        "corrected_sides": "Sides on which a reader changed the fluid's volume.",
        "mean_error_ml": "The networks' volume less the reader's, over those sides.",
        "mean_absolute_error_ml": "The same without its sign.",
    }.items():
        yield _gauge(f"quality_{name}", meaning, [(labels, each[name]) for labels, each in groups])
    shifted = {(each["measure"], each["scanner"] or "") for each in found["shifts"] if each["is_recent"]}
    shifts = [({"measure": measure, "scanner": scanner}, 1) for measure, scanner in sorted(shifted)]
    yield _gauge("quality_shift", "1 while this month or the last differs from the site's baseline.", shifts)
    yield _gauge(
        "reviewed_kept_bytes", "Reviewed series that are kept past their time.", [({}, found["kept"]["size_bytes"])]
    )


def _gauge(name: str, meaning: str, samples: Iterable[tuple[Mapping[str, str], float | None]]) -> Metric:
    metric = Metric(f"pleura_{name}", meaning, "gauge")
    for labels, value in samples:
        if value is not None:
            metric.add_sample(metric.name, dict(labels), value)
    return metric


def _seconds(moment: str | None) -> float | None:
    return datetime.fromisoformat(moment).timestamp() if moment else None
