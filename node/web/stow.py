"""STOW-RS. Its answer names each object that is durable, and each that was not taken."""

import asyncio
from contextlib import closing
from typing import Any

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

from pleura.node.intake.listener import OUT_OF_RESOURCES, SUCCESS
from pleura.node.intake.multipart import Malformed, Receipt, Unpacker
from pleura.node.intake.spool import Spool


async def store(request: Request, spool: Spool, sender: str, idle_timeout_s: float) -> JSONResponse:
    try:
        unpacker = Unpacker(request.headers.get("Content-Type", ""), spool, sender)
    except Malformed as error:
        raise HTTPException(415, str(error)) from None
    chunks = request.stream()
    try:
        with closing(unpacker):
            while chunk := await asyncio.wait_for(anext(chunks), idle_timeout_s):
                await run_in_threadpool(unpacker.feed, chunk)
            return _answer(unpacker.finish())
    except Malformed as error:
        raise HTTPException(400, str(error)) from None
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, "the content stopped coming", headers={"Connection": "close"}) from None
    except OSError as error:
        raise HTTPException(503, f"the spool can't be written: {error.strerror}") from None


def _answer(receipts: list[Receipt]) -> JSONResponse:
    if not receipts:
        raise Malformed("the content has no parts")
    stored = [_reference(receipt) for receipt in receipts if receipt.status == SUCCESS]
    failed = [
        _reference(receipt) | {"00081197": {"vr": "US", "Value": [receipt.status]}}
        for receipt in receipts
        if receipt.status != SUCCESS
    ]
    # Many senders take any 2xx for success, and would not send again what the full disk turned away.
    is_full = any(receipt.status == OUT_OF_RESOURCES for receipt in receipts)
    status = 503 if is_full else 200 if not failed else 202 if stored else 409
    sequences = {"00081198": failed, "00081199": stored}
    content = {tag: {"vr": "SQ", "Value": items} for tag, items in sequences.items() if items}
    return JSONResponse(content, status, media_type="application/dicom+json")


def _reference(receipt: Receipt) -> dict[str, Any]:
    uids = {"00081150": receipt.sop_class_uid, "00081155": receipt.sop_instance_uid}
    return {tag: {"vr": "UI", "Value": [uid]} for tag, uid in uids.items() if uid}
