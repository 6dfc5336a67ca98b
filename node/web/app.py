"""The routes, behind their guard."""

from collections.abc import Callable
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from pleura.node.intake.spool import Spool
from pleura.node.settings import Settings
from pleura.node.storage.database import Database
from pleura.node.web import (
    api,
    audit_api,
    errors,
    monitoring,
    pages,
    prior,
    quality,
    records,
    review,
    sign_in,
    stow,
    uploads,
)
from pleura.node.web.guard import Guard
from pleura.node.web.openapi import describe
from pleura.node.web.site import Site


def make_app(settings: Settings, spool: Spool, database: Database, troubles: Callable[[], list[str]]) -> ASGIApp:
    app = FastAPI(
        title="pleura",
        version=version("pleura"),
        docs_url=None,  # FastAPI's own page loads from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=errors.HANDLERS,
        responses={"4XX": {"model": errors.Problem, "description": "The request can't be met, and `detail` says why."}},
        telemetry={"exclude": lambda _: True},  # A trace would hold the URL, and so a script's search.
    )
    app.state.site = site = Site(settings, spool, database, troubles)
    for module in (api, records, review, uploads, stow, monitoring, quality, audit_api, pages, prior, sign_in):
        app.include_router(module.router)
    if settings.http.oidc:
        from pleura.node.web.oidc import add_single_sign_on  # Authlib takes a while to import.

        add_single_sign_on(app, site, settings.http.oidc)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.openapi = cache(partial(describe, app.openapi, site))  # type: ignore[method-assign]
    return Guard(app, settings.http, site.authenticator)
