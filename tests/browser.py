"""The system's Chromium, driven by Playwright. `conftest.py` makes the fixtures `browser` and `page` of this."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

OWN_HOSTS = ("127.0.0.1", "localhost")
TIMEOUT_MS = 180_000


@contextmanager
def chromium():
    """With WebGL in software. Playwright turns its background networking off, and no other host resolves."""
    path = shutil.which("chromium") or pytest.skip("needs chromium")
    only_own_hosts = ",".join(["MAP * ~NOTFOUND", *(f"EXCLUDE {host}" for host in OWN_HOSTS)])
    flags = ["--use-angle=swiftshader", "--enable-unsafe-swiftshader", "--no-proxy-server", "--disable-quic"]
    expect.set_options(timeout=TIMEOUT_MS)
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(
            executable_path=path, args=[*flags, f"--host-resolver-rules={only_own_hosts}"]
        ) as browser,
    ):
        yield browser


@contextmanager
def open_page(browser, **options):
    """A page of a new profile, which fails the test if it asks another host. `options` are `new_context`'s."""
    asked = []
    with browser.new_context(**{"viewport": {"width": 1280, "height": 800}} | options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        context.on("request", lambda request: asked.append(urlsplit(request.url)))
        yield context.new_page()
    elsewhere = {url.geturl() for url in asked if url.hostname and url.hostname not in OWN_HOSTS}
    assert not elsewhere, "the page asked other hosts"


def catch_up(page):
    """As when the user comes back to the tab, which spares waiting for the next round."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
