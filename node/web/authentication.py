"""Finds out who is calling: from a password, from the node's secret, or from the cookie of a session."""

import base64
import logging
import secrets
from contextlib import suppress
from hashlib import sha256
from hmac import compare_digest

from fastapi import HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from itsdangerous import BadSignature, Signer
from sqlalchemy.exc import DBAPIError

from pleura.node.secret import ensure_secret
from pleura.node.settings import Settings
from pleura.node.web.access import Caller, address_of
from pleura.node.web.audit import Audit
from pleura.node.web.sessions import Sessions
from pleura.node.web.throttle import Throttle, source_of

log = logging.getLogger(__name__)

UNGUESSABLE_LENGTH = 32
"""A right password of this length need not wait behind a guesser at the same address."""
KNOWN_BROWSER_S = 365 * 86400


class Authenticator:
    def __init__(self, settings: Settings, audit: Audit) -> None:
        self._settings, self._audit, self._secret = settings.http, audit, ensure_secret(settings)
        self._sessions, self._throttle = Sessions(settings.http), Throttle()
        self._browser_signer = Signer(self._secret, salt="known browser")

    async def identify(self, request: Request) -> Caller | None:
        """Return None if the request has neither a right password nor a current session."""
        is_activity = "Pleura-Background" not in request.headers  # A page that refreshes itself is not a person.
        if session := self._sessions.resume(self._token(request), request.state.local_account, is_activity=is_activity):
            return Caller(session.user, address_of(request), session.role, has_session=True)
        name, password = _credentials(request.headers.get("Authorization", ""))
        return await self.check_password(request, name, password) if password else None

    async def check_password(self, request: Request, name: str | None, password: bytes) -> Caller | None:
        """`name` is None for a bearer token. The secret goes with any name."""
        caller = self._owner_of(password, name, address := address_of(request))
        if not (caller and len(password) >= UNGUESSABLE_LENGTH):
            await self._throttle.take_turn(self._known_browser(request, name) or source_of(address), bool(caller))
        if not caller:
            log.warning("Rejected a request from %s: wrong user or password", address)
            known = name if name in self._settings.users else "unknown"  # Another name may be a mistyped password.
            with suppress(DBAPIError):  # The log has it.
                await run_in_threadpool(self._audit.failed_sign_in, f"{known}@{address}")
        return caller

    async def sign_in(self, request: Request, response: Response, caller: Caller, how: str) -> None:
        await run_in_threadpool(self._audit.record, "signed in", caller.actor, f"as {caller.role}, {how}")
        self._sessions.end(self._token(request))
        token = self._sessions.begin(caller.user, caller.role, request.state.local_account())
        self._set_cookie(response, "session", token)

    def remember_browser(self, response: Response, user: str) -> None:
        mark = self._browser_signer.sign(f"{user}.{secrets.token_hex(8)}").decode()
        self._set_cookie(response, "browser", mark, KNOWN_BROWSER_S)

    async def sign_out(self, request: Request, response: Response) -> None:
        session = self._sessions.resume(self._token(request), request.state.local_account, is_activity=False)
        self._sessions.end(self._token(request))
        self._set_cookie(response, "session", "", max_age_s=0)
        if session:
            actor = Caller(session.user, address_of(request), session.role).actor
            await run_in_threadpool(self._audit.record, "signed out", actor)

    def cookie_name(self, purpose: str) -> str:
        """All ports of a host share their cookies, so each node has names of its own."""
        return f"{'__Host-' * self._settings.is_https}pleura-{sha256(self._secret.encode()).hexdigest()[:8]}-{purpose}"

    def _owner_of(self, password: bytes, name: str | None, address: str) -> Caller | None:
        if not self._settings.has_users:
            return Caller(None, address, "operator") if compare_digest(password, self._secret.encode()) else None
        for known, user in self._settings.users.items():
            if compare_digest(password, user.password.get_secret_value().encode()) and name in (None, known):
                return Caller(known, address, user.role)
        return None

    def _known_browser(self, request: Request, name: str | None) -> str | None:
        """A browser in which this user signed in before is a source of its own, whoever else shares its address."""
        with suppress(BadSignature):
            mark = self._browser_signer.unsign(request.cookies.get(self.cookie_name("browser"), "")).decode()
            if mark.partition(".")[0] == name:
                return mark
        return None

    def _token(self, request: Request) -> str:
        return request.cookies.get(self.cookie_name("session"), "")

    def _set_cookie(self, response: Response, purpose: str, value: str, max_age_s: int | None = None) -> None:
        """SameSite is Lax, so that a link from a PACS finds the user signed in. The guard stops all but such links."""
        name = self.cookie_name(purpose)
        response.set_cookie(name, value, max_age_s, secure=self._settings.is_https, httponly=True, samesite="lax")


def demand_for_credentials(request: Request, *, has_users: bool) -> HTTPException:
    """A page's own requests, which have a referrer, get no Basic challenge: the browser would open its own dialog."""
    challenge = 'Bearer realm="pleura"' if "Referer" in request.headers else 'Basic realm="pleura", charset="UTF-8"'
    wanted = "a user and password" if has_users else "the secret that `pleura link --secret` prints, as a bearer token"
    return HTTPException(401, f"Sign in, or give {wanted}.", {"WWW-Authenticate": challenge})


def _credentials(authorization: str) -> tuple[str | None, bytes]:
    """A bearer token is a password without its name."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return None, value.encode("latin-1")
    if scheme.lower() == "basic":
        with suppress(ValueError):
            name, _, password = base64.b64decode(value).partition(b":")
            return name.decode(), password
    return None, b""
