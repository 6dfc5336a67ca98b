import os
from pathlib import Path

import pytest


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
