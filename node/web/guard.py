"""What every request passes before a byte of its body is read, and what every answer tells the browser."""

import re

from fastapi import HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pleura.node.settings.http import Http, Role
from pleura.node.web import errors
from pleura.node.web.access import LINKABLE, Caller, address_of
from pleura.node.web.authentication import Authenticator, demand_for_credentials

OPEN_TO_ALL = re.compile(r"/healthz|/static/[\w.-]+")
SIGNING_IN_OR_OUT = re.compile(r"/sign-in(/.*)?|/sign-out")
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
    def __init__(self, app: ASGIApp, settings: Http, authenticator: Authenticator) -> None:
        self._app, self._settings, self._authenticator = app, settings, authenticator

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
                if not self._settings.has_users:
                    _check_local(request, self._settings)
                if not SIGNING_IN_OR_OUT.fullmatch(scope["path"]):
                    request.state.caller = await self._identify(request)
                _check_size(request)
        except HTTPException as error:
            app = errors.answer(request, error)
        await app(scope, receive, send_with_headers)

    async def _identify(self, request: Request) -> Caller:
        if not self._settings.has_users and (role := role_without_secret(request.scope["path"])):
            return Caller(None, address_of(request), role)
        if caller := await self._authenticator.identify(request):
            return caller
        raise demand_for_credentials(request, has_users=self._settings.has_users)


def role_without_secret(path: str) -> Role | None:
    """Neither sending images nor the metrics tell of a patient, so any program on this machine may use them."""
    return "sender" if TAKES_IMAGES.fullmatch(path) else "monitor" if path == "/metrics" else None


def _check_local(request: Request, settings: Http) -> None:
    """A site that points its own name at this machine, or a proxy on it, would otherwise count as a local user."""
    host = request.headers.get("Host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    is_proxied = any(header in request.headers for header in ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"))
    if is_proxied or name.strip("[]").lower() not in ("localhost", str(settings.host)):
        raise HTTPException(403, "Without `http.users`, this node answers only to localhost.")


def _check_site(request: Request) -> None:
    """Let another site link to a page, and do no more.

    A browser sends the cookie along whichever page asks. SameSite doesn't stop a page on another port of this host.
    """
    headers, path = request.headers, request.scope["path"]
    is_page = LINKABLE.fullmatch(path) or SIGNING_IN_OR_OUT.fullmatch(path)
    is_link = headers.get("Sec-Fetch-Dest") == "document" and is_page
    is_own = headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    own_origins = [None, *(f"{scheme}://{headers.get('Host')}" for scheme in ("http", "https"))]
    if headers.get("Origin") not in own_origins or not (is_own or (is_link and request.method == "GET")):
        raise HTTPException(403, "A page from another site may not use this node.")


def _check_size(request: Request) -> None:
    is_long = "Transfer-Encoding" in request.headers or int(request.headers.get("Content-Length", 0)) > MAX_FORM_BYTES
    if is_long and not TAKES_IMAGES.fullmatch(request.scope["path"]):
        raise HTTPException(413, f"Give a Content-Length of at most {MAX_FORM_BYTES} bytes.")
