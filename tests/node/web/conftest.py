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
    """A page that any node without users lets in. A script error or a breach of the content policy fails the test."""
    page.context.set_extra_http_headers(WITH_SECRET)
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    assert errors == []
