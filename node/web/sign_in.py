"""The sign-in page, signing in with a password or the node's secret, and signing out."""

from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse

from pleura.node.web.access import LINKABLE, Caller
from pleura.node.web.rendering import render
from pleura.node.web.site import Here, Site

router = APIRouter(include_in_schema=False)

Wanted = Annotated[str, Query(alias="next")]
Field = Annotated[str, Form()]


@router.get("/sign-in")
async def sign_in_page(site: Here, wanted: Wanted = "/", signed_out: bool = False) -> Response:
    return page(site, wanted, signed_out=signed_out)


@router.post("/sign-in")
async def sign_in(
    request: Request, site: Here, user: Field = "", password: Field = "", wanted: Wanted = "/"
) -> Response:
    caller = await site.authenticator.check_password(request, user.strip().lower(), password.encode())
    if not caller:
        has_users = site.settings.http.has_users
        trouble = "The user or the password is wrong." if has_users else "That is not this node's secret."
        return page(site, wanted, 403, trouble=trouble, user=user)
    response = await admit(request, site, caller, wanted, "by password" if caller.user else "by the node's secret")
    if caller.user:
        site.authenticator.remember_browser(response, caller.user)
    return response


@router.post("/sign-out")
async def sign_out(request: Request, site: Here) -> Response:
    response = RedirectResponse("/sign-in?signed_out=1", 303)
    await site.authenticator.sign_out(request, response)
    return response


async def admit(request: Request, site: Site, caller: Caller, wanted: str, how: str) -> Response:
    """Begin a session, and go on to the wanted page if it is one of this node's that the caller's role may see."""
    is_allowed = LINKABLE.fullmatch(wanted.partition("?")[0]) and caller.may("view")
    response = RedirectResponse(wanted if is_allowed else caller.home, 303)
    await site.authenticator.sign_in(request, response, caller, how)
    return response


def page(site: Site, wanted: str, status: int = 200, **values: Any) -> Response:
    usual = {"trouble": "", "user": "", "signed_out": False}
    response = render("sign_in.html", http=site.settings.http, visitor=None, wanted=wanted, **usual | values)
    response.status_code = status
    return response
