import gc
import os
import subprocess
from pathlib import Path

import pytest


def pytest_collection_finish():
    """Spare the garbage collector from walking through every imported library again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _private_models_dir(tmp_path_factory):
    """Keep the user's own weights and promotions out of the tests, and the tests' out of the user's folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLEURA_MODELS_DIR", str(tmp_path_factory.mktemp("models")))
        yield


@pytest.fixture
def models_dir(tmp_path, monkeypatch):
    """An empty folder of versions, for a test that adds or promotes one."""
    monkeypatch.setenv("PLEURA_MODELS_DIR", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(scope="session")
def test_data():
    folder = os.environ.get("PLEURA_TEST_DATA")
    if not folder:
        pytest.skip("needs real scans: set PLEURA_TEST_DATA to the folder that holds dicom/ and chest-ct/")
    return Path(folder)


@pytest.fixture(scope="session")
def segmenter(_private_models_dir):
    """The shipped weights."""
    from pleura.nets.segmenter import Segmenter

    return Segmenter.load()


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session: Playwright keeps an event loop running, which other modules' code would meet."""
    from tests.browser import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    from tests.browser import open_page

    with open_page(browser) as page:
        yield page


@pytest.fixture(scope="session")
def keys(tmp_path_factory):
    """A folder of certificates and their keys: `authority`, `node` and `client` from it, and a `stranger`."""
    from tests.programs import program

    folder = tmp_path_factory.mktemp("keys")

    def make(name, *options):
        request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -out {name}.pem -keyout {name}.key"
        subprocess.run([program("openssl"), *request.split(), *options], cwd=folder, check=True, capture_output=True)

    make("authority", "-addext", "keyUsage=keyCertSign")
    make("stranger")
    for name in ("node", "client"):
        make(name, "-CA", "authority.pem", "-CAkey", "authority.key", "-addext", "subjectAltName=IP:127.0.0.1")
    return folder
