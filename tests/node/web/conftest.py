from contextlib import ExitStack

import pytest

from tests.node.web.served import WITH_SECRET, served


@pytest.fixture
def serve(tmp_path):
    """Starts a node's HTTP side with the given settings."""
    with ExitStack() as running:
        yield lambda **settings: running.enter_context(served(tmp_path / "data", **settings))


@pytest.fixture
def page(page):
    """A page that any node without users lets in."""
    page.context.set_extra_http_headers(WITH_SECRET)
    return page
