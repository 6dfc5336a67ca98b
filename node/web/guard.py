"""Who may use the HTTP side."""

import base64
import logging
from contextlib import suppress
from hmac import compare_digest
from urllib.parse import urlsplit

from fastapi import HTTPException, Request

from pleura.node.settings.schema import Http

log = logging.getLogger(__name__)


def identify(request: Request, settings: Http) -> str:
    """The caller's name for the audit trail. Raises unless the caller is allowed."""
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    address = request.client.host if request.client else ""
    if origin is not None and urlsplit(origin).netloc != host:
        raise HTTPException(403, "A page from another site may not use this node.")
    if not settings.users:
        # A site that points its own name at this machine would otherwise count as the same origin.
        if urlsplit(f"//{host}").hostname not in ("localhost", str(settings.host)):
            raise HTTPException(403, "Without http.users, this node answers only to localhost.")
        return f"anonymous@{address}"
    name, password = _credentials(request.headers.get("Authorization", ""))
    for known, user in settings.users.items():
        if compare_digest(password, user.password.get_secret_value().encode()) and name in (None, known.encode()):
            return f"{known}@{address}"
    if password:
        log.warning("Rejected a request from %s: wrong user or password", address)
    raise HTTPException(401, "Give a user and password.", headers={"WWW-Authenticate": 'Basic realm="pleura"'})


def _credentials(authorization: str) -> tuple[bytes | None, bytes]:
    """A bearer token is a password without its name."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return None, value.encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, password = base64.b64decode(value).partition(b":")
            return name, password
    return None, b""
