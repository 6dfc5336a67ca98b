import subprocess

import pytest

from tests.node.harness import SteppedNode
from tests.programs import program


@pytest.fixture
def node(tmp_path):
    return SteppedNode(tmp_path)


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder of certificates and their keys: `authority`, `node` and `client` from it, and a `stranger`."""
    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -out {name}.pem -keyout {name}.key"
        subprocess.run([program("openssl"), *request.split(), *options], cwd=folder, check=True, capture_output=True)

    make("authority", "-addext", "keyUsage=keyCertSign")
    make("stranger")
    for name in ("node", "client"):
        make(name, "-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "subjectAltName=IP:127.0.0.1")
    return folder
