"""Slows down the guessing of passwords. It holds back the source of the guesses, and never locks an account."""

import asyncio
from collections import Counter
from ipaddress import IPv6Network, ip_address

from fastapi import HTTPException

PAUSE_S = 1.0
MAX_WAITING = 32


class Throttle:
    """Answers the passwords from one source in turn, and pauses after each wrong one.

    A right password waits its turn too. Otherwise a guesser would take any answer that is late for a no.
    """

    def __init__(self) -> None:
        self._turns: dict[str, asyncio.Lock] = {}
        self._waiting: Counter[str] = Counter()

    async def take_turn(self, source: str, is_right: bool) -> None:
        """Return when the source may be told whether its password is right."""
        if self._waiting[source] >= MAX_WAITING:
            wait = {"Retry-After": str(round(MAX_WAITING * PAUSE_S))}
            raise HTTPException(429, "Too many wrong passwords are coming from your address; try again soon.", wait)
        self._waiting[source] += 1
        try:
            async with self._turns.setdefault(source, asyncio.Lock()):
                if not is_right:
                    await asyncio.sleep(PAUSE_S)
        finally:
            self._waiting[source] -= 1
            if not self._waiting[source]:
                del self._waiting[source], self._turns[source]


def source_of(address: str) -> str:
    """One machine can send from any loopback address, or any address of its IPv6 network, so each is one source."""
    try:
        parsed = ip_address(address)
    except ValueError:  # A proxy may name its client in any way.
        return "unknown"
    if parsed.is_loopback:
        return "loopback"
    return str(IPv6Network((int(parsed), 64), strict=False)) if parsed.version == 6 else address
