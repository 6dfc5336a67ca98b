"""Runs `pleura serve` as a real process on free ports. The benchmarks and the end-to-end tests both use this."""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import requests
from sqlalchemy import select

from bench.processes import TIMEOUT_S, PleuraProcess, free_port, storescu, wait_until
from pleura.node.secret import stored_link
from pleura.node.settings import load_settings
from pleura.node.storage.database import Database
from pleura.node.storage.tables import Event, Job, Series, Study


class NodeProcess(PleuraProcess):
    """A node with its settings, data and log in `folder`. Entering it waits until it answers HTTP."""

    def __init__(self, folder: Path, *flags: object, **settings: Any) -> None:
        self.config, self.data_dir = folder / "pleura.toml", folder / "data"
        self.dicom_port, http_port = free_port(), free_port()
        self.url = f"http://127.0.0.1:{http_port}"
        folder.mkdir(parents=True, exist_ok=True)
        settings = {"data_dir": self.data_dir} | settings
        self.config.write_text("".join(f"{name} = {_toml(value)}\n" for name, value in settings.items()))
        self.settings = load_settings(self.config)
        ports = ["--dicom-port", self.dicom_port, "--http-port", http_port]
        super().__init__(folder / "serve.log", "serve", "--config", self.config, *ports, *flags)

    def __enter__(self) -> Self:
        with ExitStack() as on_error:
            self.start()
            on_error.push(self)
            wait_until(self.health, poll_s=0.2)
            on_error.pop_all()
        return self

    @cached_property
    def database(self) -> Database:
        return Database(self.settings)

    @property
    def link(self) -> str:
        """Opening this signs a browser in."""
        return stored_link(self.settings)

    def health(self) -> int | None:
        """Return the HTTP status of `/healthz`, or None if the node is not listening yet."""
        if self.process.poll() is not None:
            raise RuntimeError("pleura serve has ended")
        try:
            return self.request("GET", "/healthz", check=False).status_code
        except requests.ConnectionError:
            return None

    def wait_for_worker(self) -> None:
        wait_until(lambda: self.health() == 200, poll_s=0.2)

    def send(self, paths: Sequence[Path], *options: str) -> None:
        storescu(self.dicom_port, paths, *options)

    def request(self, method: str, path: str, *, check: bool = True, **arguments: Any) -> requests.Response:
        with requests.Session() as http:
            http.trust_env = False
            if path != "/healthz":  # That is asked before the node has made its secret.
                http.headers["Authorization"] = f"Bearer {self.link.partition('#')[2]}"
            response = http.request(method, self.url + path, timeout=TIMEOUT_S, **arguments)
        if check:
            response.raise_for_status()
        return response

    def jobs_done(self) -> int:
        return len(self.request("GET", "/api/jobs?state=done").json()["jobs"])

    def event_times(self, study_uid: str) -> list[tuple[float, str]]:
        """Return the time (as from `time.time`) and the kind of each event of a study's jobs."""
        events = select(Event).join(Job).join(Series).join(Study).where(Study.uid == study_uid).order_by(Event.id)
        return [(event.at.timestamp(), event.kind) for event in self.database.column(events)]


@contextmanager
def serving(folder: Path, *flags: str) -> Iterator[NodeProcess]:
    """Yield a node with the default settings once it can take work, and shut it down cleanly afterwards."""
    with NodeProcess(folder, *flags) as node:
        node.wait_for_worker()
        yield node
        node.process.terminate()
        node.process.wait()


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_toml(each)}" for name, each in value.items()) + "}"
    return json.dumps(value, default=str)
