"""What every request passes before a byte of its body is read, and what every answer tells the browser."""

import re

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.node.settings.schema import Http
from pleura.node.web import errors
from pleura.node.web.access import identify

OPEN_TO_ALL = re.compile(r"/healthz|/static/[\w.-]+")
LINKABLE = re.compile(r"/|/jobs/\d+|/health|/docs")
TAKES_IMAGES = re.compile(r"/api/uploads|/dicom-web/.*")
MAX_FORM_BYTES = 16_384
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, settings: Http) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, is_open = Request(scope), OPEN_TO_ALL.fullmatch(scope["path"])

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-cache" if is_open else "no-store"  # No patient stays in a shared computer's cache.
                MutableHeaders(scope=message).update(HEADERS | {"Cache-Control": caching})
            await send(message)

        app = self._app
        try:
            if not is_open:
                _check_site(request)
                request.state.caller = identify(request, self._settings)
                _check_size(request)
        except HTTPException as error:
            app = errors.answer(request, error)
        await app(scope, receive, send_with_headers)


def _check_site(request: Request) -> None:
    """A browser sends the password along whichever page asks. Another site may link to a page, and do no more."""
    headers = request.headers
    is_link = headers.get("Sec-Fetch-Dest") == "document" and LINKABLE.fullmatch(request.scope["path"])
    is_own = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    own_origins = [None, *(f"{scheme}://{headers.get('Host')}" for scheme in ("http", "https"))]
    if headers.get("Origin") not in own_origins or not (is_own or (is_link and request.method == "GET")):
        raise HTTPException(403, "A page from another site may not use this node.")


def _check_size(request: Request) -> None:
    is_long = "Transfer-Encoding" in request.headers or int(request.headers.get("Content-Length", 0)) > MAX_FORM_BYTES
    if is_long and not TAKES_IMAGES.fullmatch(request.scope["path"]):
        raise HTTPException(413, f"Give a Content-Length of at most {MAX_FORM_BYTES} bytes.")
