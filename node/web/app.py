"""The routes."""

from collections.abc import Callable

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse

from pleura.node.intake.spool import Spool
from pleura.node.settings.schema import Http
from pleura.node.web import stow
from pleura.node.web.guard import identify


def make_app(settings: Http, spool: Spool, troubles: Callable[[], list[str]]) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/healthz")
    def health() -> JSONResponse:
        """Open to all, so that a probe needs no password: it tells nothing of any study."""
        found = troubles()
        return JSONResponse({"status": "unready" if found else "ok", "troubles": found}, 503 if found else 200)

    @app.post("/dicom-web/studies")
    @app.post("/dicom-web/studies/{study_uid}")
    async def store(request: Request) -> JSONResponse:
        return await stow.store(request, spool, identify(request, settings), settings.idle_timeout_s)

    return app
