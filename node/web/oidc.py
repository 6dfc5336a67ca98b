"""Single sign-on by OpenID Connect: the code flow with PKCE. Authlib checks the state, the nonce and the ID token."""

import asyncio
import logging
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from httpx2 import HTTPError
from starlette.middleware.sessions import SessionMiddleware

from pleura.node.connections import Rejected, Unavailable, client_context
from pleura.node.printable import one_line
from pleura.node.settings.http import Oidc, Role
from pleura.node.web import sign_in
from pleura.node.web.access import RIGHTS, Caller, address_of
from pleura.node.web.site import Here, Site

log = logging.getLogger(__name__)
router = APIRouter(prefix="/sign-in", include_in_schema=False)

FLOW_S = 900
"""How long someone may take on the provider's pages."""


def add_single_sign_on(app: FastAPI, site: Site, settings: Oidc) -> None:
    app.state.provider = Provider(settings)
    app.include_router(router)
    app.add_middleware(  # This cookie ties the provider's answer to the browser that asked. It is not the session.
        SessionMiddleware,
        secret_key=secrets.token_hex(),
        session_cookie=site.authenticator.cookie_name("flow"),
        max_age=FLOW_S,
        https_only=site.settings.http.is_https,
    )


@router.get("/provider")
async def go_to_provider(request: Request, site: Here, wanted: sign_in.Wanted = "/", anew: bool = False) -> Response:
    """With `anew`, the provider asks who it is even if it has a session: the next person may be at the keyboard."""
    request.session["wanted"] = wanted
    try:
        return await request.app.state.provider.redirect(
            request, f"{site.settings.http.address}/sign-in/callback", anew
        )
    except (Rejected, Unavailable) as error:
        return _failed(site, wanted, error)


@router.get("/callback")
async def return_from_provider(request: Request, site: Here) -> Response:
    provider: Provider = request.app.state.provider
    settings, wanted = provider.settings, request.session.pop("wanted", "/")
    try:
        claims = await provider.claims(request)
    except (Rejected, Unavailable) as error:
        return _failed(site, wanted, error)
    name, role = name_in(claims, settings), role_in(claims, settings)
    if name and role:
        caller = Caller(name, address_of(request), role)
        return await sign_in.admit(request, site, caller, wanted, f"by single sign-on of {claims['sub']}")
    await run_in_threadpool(site.audit.failed_sign_in, f"{name or claims['sub']}@{address_of(request)}")
    lack = f"no role here in `{settings.roles_claim}`" if name else f"no name in `{settings.name_claim}`"
    return sign_in.page(site, wanted, 403, trouble=f"Your account has {lack}. Ask the node's administrator.")


def _failed(site: Site, wanted: str, error: Exception) -> Response:
    log.warning("Single sign-on failed: %r", str(error))
    status = 403 if isinstance(error, Rejected) else 502
    return sign_in.page(site, wanted, status, trouble=f"Single sign-on failed: {error}.")


class Provider:
    """The identity provider. It is first called when someone signs in, so the node starts while it is down."""

    def __init__(self, settings: Oidc) -> None:
        self.settings = settings
        self._client = OAuth().register(
            "provider",
            client_id=settings.client_id,
            client_secret=settings.client_secret.get_secret_value(),
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": " ".join(dict.fromkeys(("openid", *settings.scopes))),
                "code_challenge_method": "S256",
                "verify": client_context(settings.tls),
                "trust_env": False,
                "timeout": settings.timeout_s,
            },
        )

    async def redirect(self, request: Request, callback: str, anew: bool) -> Response:
        with _explaining_failures():
            return await self._client.authorize_redirect(request, callback, **({"prompt": "login"} if anew else {}))

    async def claims(self, request: Request) -> Mapping[str, Any]:
        """Return the claims of the ID token. Some providers give the name and the roles only as user info."""
        with _explaining_failures():
            token = await self._client.authorize_access_token(request)
            if not (claims := token.get("userinfo")):
                raise Rejected("the provider gave no ID token")
            is_whole = name_in(claims, self.settings) and _claim(claims, self.settings.roles_claim)
            if is_whole or "userinfo_endpoint" not in self._client.server_metadata:
                return claims
            return {**await self._client.userinfo(token=token), **claims}

    def check(self) -> str:
        with _explaining_failures():
            asyncio.run(self._client.fetch_jwk_set())
        return "the provider gives its keys; only a sign-in can check the client's ID and secret"


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except AuthlibBaseError as error:
        # The code and the description may come from a link that anybody wrote, so only a well-formed code is shown.
        code = error.error if str(error.error).isidentifier() else "unknown_error"
        if code == "mismatching_state":
            raise Rejected("it took too long, or began in another browser; try again") from None
        raise Rejected(f"the provider's answer was refused, or it said no (`{code}`)") from None
    except (HTTPError, ValueError) as error:
        raise Unavailable(f"the provider gives no usable answer ({type(error).__name__}: {error})") from None


def name_in(claims: Mapping[str, Any], settings: Oidc) -> str | None:
    name = _claim(claims, settings.name_claim)
    return (one_line(name) or None) if isinstance(name, str) else None


def role_in(claims: Mapping[str, Any], settings: Oidc) -> Role | None:
    """Of the roles that the claim's values give, return the one with the most rights."""
    found = _claim(claims, settings.roles_claim)
    values = found if isinstance(found, list) else [found]
    given = [role for role, wanted in settings.roles.items() if any(each in wanted for each in values)]
    return max(given, key=lambda role: len(RIGHTS[role]), default=None)


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A dot leads into a nested claim, unless a claim has the whole name, as one that is named by a URL does."""
    outer, _, inner = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), dict):
        return _claim(claims[outer], inner)
    return claims.get(name)
