"""A throw-away Orthanc, for the demo and the tests."""

import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any, Self

import requests

START_TIMEOUT_S = 60


def find_orthanc() -> str | None:
    # Debian installs it in /usr/sbin, which is not on an ordinary user's path.
    return shutil.which("Orthanc") or shutil.which("Orthanc", path="/usr/sbin")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class PrivateOrthanc:
    """Keeps its data in `folder` and answers HTTP from this machine only. `configuration` is Orthanc's own."""

    def __init__(self, folder: Path, **configuration: Any) -> None:
        self.folder = folder
        self.configuration = {
            "Name": "pleura",
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "HttpPort": free_port(),
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "DicomServerEnabled": False,
        } | configuration
        self.url = f"http://127.0.0.1:{self.configuration['HttpPort']}"

    def start(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        configuration, log = self.folder / "orthanc.json", self.folder / "orthanc.log"
        configuration.write_text(json.dumps(self.configuration))
        with log.open("ab") as output:
            self.process = subprocess.Popen(
                [find_orthanc() or "Orthanc", configuration],
                stdout=output,
                stderr=output,
                env=os.environ | {"TCP_NODELAY": "1"},
            )
        deadline = time.monotonic() + START_TIMEOUT_S
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self._ask("GET", "/system")
            except requests.ConnectionError:
                time.sleep(0.1)
            else:
                return
        self.stop()
        raise OSError(f"Orthanc did not start:\n{log.read_text(errors='replace')[-2000:]}")

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def request(self, method: str, path: str, **arguments: Any) -> requests.Response:
        response = self._ask(method, path, **arguments)
        response.raise_for_status()
        return response

    def _ask(self, method: str, path: str, **arguments: Any) -> requests.Response:
        """On a new connection: Orthanc drops one that has been idle for a second, even as it is being used again."""
        with requests.Session() as http:
            http.trust_env = False
            return http.request(method, self.url + path, timeout=START_TIMEOUT_S, **arguments)

    def store(self, paths: list[Path]) -> list[dict[str, str]]:
        """Upload files. Returns Orthanc's answer for each: `ID`, `ParentStudy` and so on."""
        return [self.request("POST", "/instances", data=path.read_bytes()).json() for path in paths]

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
