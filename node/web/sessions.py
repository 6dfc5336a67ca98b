"""The sessions of those who have signed in. They are kept in memory, so a restart ends them all."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from time import time

from pleura.node.settings.http import Http, Role

MAX_PER_USER = 50


@dataclass
class Session:
    user: str | None
    role: Role
    local_account: int | None
    """The account of this machine whose browser, tunnel or proxy began it. No other can use it."""
    began_at: float
    used_at: float


class Sessions:
    """Only the web server's event loop calls this, so it needs no lock."""

    def __init__(self, settings: Http) -> None:
        self._longest_s, self._longest_idle_s = settings.session_hours * 3600, settings.session_idle_minutes * 60
        self._open: dict[str, Session] = {}

    def begin(self, user: str | None, role: Role, local_account: int | None) -> str:
        """Return the token for the session's cookie."""
        self._open = {token: session for token, session in self._open.items() if not self._has_expired(session)}
        if len(own := [token for token, session in self._open.items() if session.user == user]) >= MAX_PER_USER:
            self.end(min(own, key=lambda token: self._open[token].used_at))
        self._open[token := secrets.token_urlsafe()] = Session(user, role, local_account, time(), time())
        return token

    def resume(self, token: str, local_account: Callable[[], int | None], *, is_activity: bool) -> Session | None:
        session = self._open.get(token)
        if not session or self._has_expired(session) or session.local_account != local_account():
            return None
        if is_activity:
            session.used_at = time()
        return session

    def end(self, token: str) -> None:
        self._open.pop(token, None)

    def _has_expired(self, session: Session) -> bool:
        return time() - session.began_at >= self._longest_s or time() - session.used_at >= self._longest_idle_s
