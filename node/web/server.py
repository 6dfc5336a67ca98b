"""uvicorn in a thread."""

import asyncio
import logging
import socket
import threading
import time
from functools import cache, partial

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from pleura.node.connections import server_context
from pleura.node.settings.http import Http
from pleura.node.web.local_accounts import account_of


class WebServer:
    def __init__(self, settings: Http, app: ASGIApp) -> None:
        """Binds the port."""
        config = uvicorn.Config(
            app,
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=bool(settings.proxies),
            forwarded_allow_ips=[str(network) for network in settings.proxies],
            limit_concurrency=settings.max_connections,
            timeout_keep_alive=max(1, round(settings.idle_timeout_s)),
        )
        logging.getLogger("uvicorn.access").disabled = True  # Any handler would revive it, and a URL may hold a name.
        config.load()
        config.ssl = server_context(settings.tls) if settings.tls else None
        family = socket.AF_INET6 if settings.host.version == 6 else socket.AF_INET
        listening = socket.create_server((str(settings.host), settings.port), family=family)
        listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listening],), name="web", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, deadline: float) -> None:
        """Let the requests in hand finish until `deadline` on the monotonic clock."""
        self._server.should_exit = True
        self._thread.join(max(0, deadline - time.monotonic()))


class _Protocol(H11Protocol):
    """Gives each request `state.local_account()`, which is looked up once for a connection, and closes idle ones.

    uvicorn closes them only after a response, so silent ones would use up `max_connections`.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"local_account": cache(partial(account_of, self.client, self.server))}  # type: ignore[arg-type]
        self._silence = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)

    def data_received(self, data: bytes) -> None:
        self._silence.cancel()
        self._silence = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)
        super().data_received(data)

    def _close_if_idle(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()

    def connection_lost(self, exc: Exception | None) -> None:
        self._silence.cancel()
        super().connection_lost(exc)
