"""Tells which account of this machine made a connection over loopback, from Linux's table of TCP sockets.

A browser sends its cookies to every port of a host, and so also to a server that another account runs there. A session
therefore serves only the account that began it.
"""

import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

TABLES = {4: Path("/proc/self/net/tcp"), 6: Path("/proc/self/net/tcp6")}
ESTABLISHED = "01"
"""The table gives the owner of a socket that has been closed as root."""

Endpoint = tuple[str, int]


def account_of(client: Endpoint, server: Endpoint) -> int | None:
    """Return the user ID that owns the client's socket. It is None for another machine, and without such a table."""
    if (address := ip_address(client[0])).is_loopback:
        wanted = f" {_listed(client)} {_listed(server)} {ESTABLISHED} "
        with suppress(FileNotFoundError), TABLES[address.version].open() as table:
            return next((int(line.split()[7]) for line in table if wanted in line), None)
    return None


def _listed(endpoint: Endpoint) -> str:
    """The table has an address as words of 32 bits, in this machine's byte order."""
    words = struct.iter_unpack("=I", ip_address(endpoint[0]).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{endpoint[1]:04X}"
