"""The secret and the audit trail of a real `pleura serve`, which needs no worker for this."""

import os
import pty
import subprocess
from pathlib import Path

import requests

from bench.processes import PLEURA
from tests.e2e.node import Serve
from tests.programs import free_port, program, rsyslog, wait_for


def test_the_link_is_shown_at_a_terminal_and_in_no_log_and_the_trail_outlives_a_kill(tmp_path, keys):
    tls = {"ca": keys / "authority.pem", "certificate": keys / "client.pem", "key": keys / "client.key"}
    syslog, received = {"host": "127.0.0.1", "port": free_port(), "tls": tls}, tmp_path / "audit.log"
    with Serve(tmp_path, "--workers", 0, syslog=syslog) as node:
        secret = node.link.partition("#")[2]
        example = node.request("GET", "/openapi.json").json()["paths"]["/api/jobs"]["get"]["x-codeSamples"][0]["source"]
        path = os.pathsep.join(str(Path(each).parent) for each in (PLEURA, program("curl")))
        environment = os.environ | {"PLEURA_CONFIG": str(node.config), "PATH": path, "no_proxy": "*"}
        assert subprocess.check_output([program("bash"), "-c", example], env=environment) == b'{"jobs":[],"older":null}'
        requests.post(f"{node.url}/sign-in", {"password": secret}, allow_redirects=False, timeout=180)
        wait_for(lambda: node.request("GET", "/api/health").json()["syslog"]["pending"])
    assert secret not in node.log.read_text()

    screen, terminal = pty.openpty()
    with (
        os.fdopen(screen) as shown,
        rsyslog(syslog["port"], keys, received),
        subprocess.Popen(node.process.args, stdin=terminal, stdout=terminal) as again,
    ):
        try:
            os.close(terminal)
            assert shown.readline() == f"The dashboard: {node.url}/sign-in#{secret}\n"
            wait_for(lambda: received.exists() and "by the node's secret" in received.read_text())
        finally:
            again.kill()
