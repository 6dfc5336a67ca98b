from contextlib import ExitStack

import pytest

from tests.node.web.served import served


@pytest.fixture
def serve(tmp_path):
    """Starts a node's HTTP side with the given settings."""
    with ExitStack() as running:
        yield lambda **settings: running.enter_context(served(tmp_path / "data", **settings))
