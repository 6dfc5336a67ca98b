"""Who is calling, and what their role allows."""

import base64
import logging
from contextlib import suppress
from dataclasses import dataclass
from hmac import compare_digest
from typing import Annotated, Any, Literal

from fastapi import Depends, HTTPException, Request

from pleura.node.settings.schema import Http, Role

log = logging.getLogger(__name__)

Right = Literal["send", "monitor", "view", "review", "operate"]
RIGHTS: dict[Role, tuple[Right, ...]] = {
    "sender": ("send",),
    "monitor": ("monitor",),
    "viewer": ("monitor", "view"),
    "reader": ("monitor", "view", "review"),
    "operator": ("send", "monitor", "view", "review", "operate"),
}


@dataclass(frozen=True)
class Caller:
    user: str | None
    address: str
    role: Role

    @property
    def actor(self) -> str:
        """The name in the audit trail."""
        return f"{self.user or 'anonymous'}@{self.address}"

    def may(self, right: Right) -> bool:
        return right in RIGHTS[self.role]


def identify(request: Request, settings: Http) -> Caller:
    address = request.client.host if request.client else ""
    if not settings.users:
        _check_local(request, settings)
        return Caller(None, address, "operator")
    name, password = _credentials(request.headers.get("Authorization", ""))
    for known, user in settings.users.items():
        if compare_digest(password, user.password.get_secret_value().encode()) and name in (None, known.encode()):
            return Caller(known, address, user.role)
    if password:
        log.warning("Rejected a request from %s: wrong user or password", address)
    challenge = {"WWW-Authenticate": 'Basic realm="pleura", charset="UTF-8"'}
    raise HTTPException(401, "Give a user and password.", challenge)


def _check_local(request: Request, settings: Http) -> None:
    """A site that points its own name at this machine, or a proxy on it, would otherwise count as a local user."""
    host = request.headers.get("Host", "")
    name = host if host.endswith("]") else host.rsplit(":", 1)[0]
    is_proxied = any(header in request.headers for header in ("Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"))
    if is_proxied or name.strip("[]").lower() not in ("localhost", str(settings.host)):
        raise HTTPException(403, "Without `http.users`, this node answers only to localhost.")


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


def _needs(right: Right) -> Any:
    async def check(request: Request) -> Caller:
        caller: Caller = request.state.caller
        if not caller.may(right):
            roles = " or ".join(f"`{role}`" for role, rights in RIGHTS.items() if right in rights)
            raise HTTPException(403, f"This needs {roles} as `http.users.{caller.user}.role`, not `{caller.role}`.")
        return caller

    return Depends(check)


Sender = Annotated[Caller, _needs("send")]
Monitor = Annotated[Caller, _needs("monitor")]
Viewer = Annotated[Caller, _needs("view")]
Reader = Annotated[Caller, _needs("review")]
Operator = Annotated[Caller, _needs("operate")]
