"""Reading a long request into the spool."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from pleura.node.intake.spool import TooLarge
from pleura.node.settings.http import Http


async def chunks(request: Request, settings: Http) -> AsyncIterator[bytes]:
    stream = request.stream()
    try:
        while chunk := await asyncio.wait_for(anext(stream), settings.idle_timeout_s):
            yield chunk
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "The content stopped coming.", headers={"Connection": "close"}) from None


@contextmanager
def receiving() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        status = 413 if isinstance(error, TooLarge) else 503
        raise HTTPException(status, f"It can't be stored: {error.strerror or error}.") from None
