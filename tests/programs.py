"""Real programs for tests, each on free loopback ports with its data in a folder of the test's.

A test whose program is not installed is skipped.
"""

import io
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pydicom
import pytest

from bench import processes
from bench.processes import free_port
from pleura.node.private_orthanc import PrivateOrthanc, find_orthanc

ORTHANC_PLUGINS = Path("/usr/share/orthanc/plugins")
OHIF = Path(sys.prefix, "ohif")
OIDC_PROVIDER = Path(sys.prefix, "oidc-provider")

VIEWER_SETTINGS = Path(__file__).parents[1] / "deploy/viewer"


def program(name):
    """The path of a system program. pynetdicom puts its own `storescu` and others into the virtual environment."""
    return shutil.which(name, path="/usr/bin:/usr/sbin:/usr/local/bin") or pytest.skip(f"needs {name}")


def wait_for(condition, timeout_s=180):
    """Return the first true value of `condition()`."""
    return processes.wait_until(condition, timeout_s, poll_s=0.2)


def eventually(check, *arguments, timeout_s=180):
    """What `check` returns once it raises nothing. If it never does, its last failure is the test's."""
    deadline = time.monotonic() + timeout_s
    while time.monotonic() < deadline:
        with suppress(Exception):
            return check(*arguments)
        time.sleep(0.5)
    return check(*arguments)


class Orthanc(PrivateOrthanc):
    """`with Orthanc(folder) as orthanc:` gives REST at `orthanc.url` and DICOMweb under `/dicom-web`."""

    def __init__(self, folder, *, dicom=False, plugins=("libOrthancDicomWeb.so",), **configuration):
        paths = [ORTHANC_PLUGINS / plugin for plugin in plugins]
        if not find_orthanc() or not all(path.exists() for path in paths):
            pytest.skip("needs Debian's orthanc, orthanc-dicomweb and orthanc-python")
        self.dicom_port = free_port()
        ports = {"DicomPort": self.dicom_port, "HttpPort": free_port()}
        defaults = {"Plugins": list(map(str, paths)), "DicomServerEnabled": dicom} | ports
        super().__init__(folder, **defaults | configuration)

    def find(self, level, **query):
        return self.request("POST", "/tools/find", json={"Level": level, "Query": query, "Expand": True}).json()

    def datasets(self, **query):
        """The stored objects that match, such as `Modality="SEG"`."""
        files = (self.request("GET", f"/instances/{found['ID']}/file") for found in self.find("Instance", **query))
        return [pydicom.dcmread(io.BytesIO(file.content)) for file in files]


def storescu(port, paths, *options):
    """Send files to the node with DCMTK. Returns the finished process."""
    program("storescu")
    return processes.storescu(port, paths, *options, check=False)


@contextmanager
def postgresql():
    """Yields the URL of an empty database."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None) or pytest.skip("needs postgresql")
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(name, *arguments):
            subprocess.run([programs / name, "-D", folder, *arguments], user=user, cwd=folder, check=True)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--username=pleura", "--auth=trust", "--encoding=UTF8", "--no-sync")
        run("pg_ctl", "start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -c fsync=off")
        try:
            yield f"postgresql://pleura@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def viewer(orthanc, folder):
    """Yields the URL of OHIF, served by nginx from the files in deploy/viewer with only paths and ports changed."""
    if not OHIF.exists():
        pytest.skip(f"needs OHIF: deploy/viewer/install {OHIF}")
    port = free_port()
    places = {
        "/etc/pleura/viewer": folder,
        "/opt/ohif": OHIF,
        "127.0.0.1:8042": f"127.0.0.1:{orthanc.configuration['HttpPort']}",
        "127.0.0.1:3000": f"127.0.0.1:{port}",
    }
    for name in ("debian.conf", "ohif.conf", "app-config.js"):
        text = (VIEWER_SETTINGS / name).read_text()
        for deployed, here in places.items():
            text = text.replace(deployed, str(here))
        (folder / name).write_text(text)
    scratch = "".join(f"{use}_temp_path {use};" for use in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi"))
    (folder / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ {scratch} access_log off; include /etc/nginx/mime.types; include debian.conf; }}"
    )
    with _running([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"], port):
        yield f"http://127.0.0.1:{port}"


@contextmanager
def oidc_provider(client, accounts):
    """Yields the issuer's URL. `accounts` gives the claims of each account."""
    if not OIDC_PROVIDER.exists():
        pytest.skip("needs oidc-provider: scripts/npm-install oidc-provider")
    settings = {"port": (port := free_port()), "client": client, "accounts": accounts}
    with (
        (Path(__file__).parent / "oidc-provider/serve.mjs").open() as script,
        _running(["node", "--input-type=module", "-", json.dumps(settings)], port, stdin=script, cwd=OIDC_PROVIDER),
    ):
        yield f"http://localhost:{port}"


@contextmanager
def rsyslog(port, keys, file, permitted_peer="client"):
    """A syslog server with mutual TLS, which appends each message to `file`: priority, application, ID and text."""
    if not any(Path("/usr/lib").glob("*/rsyslog/lmnsd_gtls.so")):
        pytest.skip("needs rsyslog-gnutls")
    file.with_suffix(".conf").write_text(f"""
        global(DefaultNetstreamDriverCAFile="{keys}/authority.pem" DefaultNetstreamDriverCertFile="{keys}/node.pem"
               DefaultNetstreamDriverKeyFile="{keys}/node.key")
        module(load="imtcp" StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="x509/name"
               PermittedPeer="{permitted_peer}")
        input(type="imtcp" address="127.0.0.1" port="{port}")
        template(name="line" type="string" string="%pri% %app-name% %msgid% %msg%\\n")
        if $inputname == "imtcp" then action(type="omfile" file="{file}" template="line")
    """)
    with _running([program("rsyslogd"), "-n", "-iNONE", "-f", file.with_suffix(".conf")], port):
        yield


@contextmanager
def _running(command, port, **options):
    with subprocess.Popen(command, **options) as server:
        try:
            wait_for(lambda: server.poll() is not None or listens(port))
            assert server.poll() is None, f"{command[0]} did not start"
            yield
        finally:
            server.terminate()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
