"""Every failure as one sentence: a page for a browser, and JSON for the rest."""

from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import DatabaseError, OperationalError
from starlette.exceptions import HTTPException
from typing_extensions import TypedDict

from pleura.node.export.summaries import documented
from pleura.node.intake.checksums import DamagedResult
from pleura.node.jobs.actions import Declined, UnknownJob
from pleura.node.storage.database import reports_damage
from pleura.node.web.access import Caller
from pleura.node.web.rendering import render
from pleura.node.web.viewer import NoSlices

TITLES = {403: "Not allowed", 404: "Not found", 422: "Not understood", 503: "The node is in trouble"}


@documented
class Problem(TypedDict):
    """The answer with any status from 400 up."""

    detail: str
    """One sentence with the cause."""


def answer(request: Request, error: Exception) -> Response:
    status, detail = _explain(error)
    headers = error.headers if isinstance(error, HTTPException) else None
    if "text/html" not in request.headers.get("Accept", ""):
        return JSONResponse(Problem(detail=detail), status, headers)
    path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
    caller: Caller | None = getattr(request.state, "caller", None)
    if status == 401:
        return RedirectResponse("/sign-in?" + urlencode({"next": f"{path}?{query}" if query else path}), 303)
    if status == 403 and caller and path == "/" != caller.home:
        return RedirectResponse(caller.home, 303)
    title = TITLES.get(status, HTTPStatus(status).phrase)
    page = render("error.html", status=status, title=title, detail=detail, visitor=caller, problems=None)
    page.status_code = status
    page.headers.update(headers or {})
    return page


def _explain(error: Exception) -> tuple[int, str]:
    match error:
        case HTTPException(status_code=404, detail="Not Found"):
            return 404, "There is nothing at this address."
        case HTTPException():
            return error.status_code, error.detail
        case RequestValidationError():
            first = error.errors()[0]
            return 422, f"{first['loc'][:2][-1]}: {first['msg'].removeprefix('Value error, ')}."
        case UnknownJob():
            return 404, str(error)
        case Declined():
            return 409, str(error)
        case NoSlices():
            return 410, str(error)
        case DamagedResult():
            return 410, f"The result can't be read: {error}."
        case FileNotFoundError():
            return 410, "The node no longer has these files."
        case OperationalError():
            return 503, "The database can't be reached. Images are still taken, and analysed once it is back."
        case DatabaseError() if reports_damage(error.orig):
            return 503, "The database is damaged, and `pleura doctor` says what to do. Images are still taken."
    return 500, "The node met a fault; its log says where."


HANDLERS: dict[Any, Any] = dict.fromkeys(
    (
        HTTPException,
        RequestValidationError,
        Declined,
        NoSlices,
        DamagedResult,
        FileNotFoundError,
        DatabaseError,
        Exception,
    ),
    answer,
)
