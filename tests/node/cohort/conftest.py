import pytest

from tests.node.cohort.studies import KnownLabels


@pytest.fixture
def networks(monkeypatch, tmp_path):
    """Stands in for the networks, and makes the test's folder the current one."""
    monkeypatch.chdir(tmp_path)
    return KnownLabels(monkeypatch)
