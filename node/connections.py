"""Connections to and from peers: credentials, TLS and time-outs, in one place."""

import queue
import socket
import ssl
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from typing import Any

from pynetdicom import AE, _config, build_context, evt
from pynetdicom.association import Association
from pynetdicom.pdu import A_ASSOCIATE_RJ
from pynetdicom.presentation import PresentationContext
from requests import Response, Session
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.exceptions import ChunkedEncodingError, JSONDecodeError, SSLError
from urllib3.exceptions import MaxRetryError

from pleura.node.settings import SettingsError
from pleura.node.settings.peers import ClientTls, DicomPeer, HttpPeer, SocketPeer
from pleura.node.settings.server import ServerTls
from pleura.node.watchdog import Watchdog

CONNECT_TIMEOUT_S = 10
MIB = 2**20
VERIFICATION = "1.2.840.10008.1.1"
STORAGE_COMMITMENT = "1.2.840.10008.1.20.1"
IMPLEMENTATION_UID = "2.25.243394069378403945437686126062574650728"
IMPLEMENTATION_VERSION = f"PLEURA_{version('pleura')}"[:16]


class Unavailable(Exception):
    """A peer can't be used now, for a cause that can pass or be mended. The text holds no secret."""


class NotSent(Unavailable):
    """A peer can't be used now, and has certainly kept nothing of what was to be sent."""


class Rejected(Exception):
    """A peer said no, and would say so again."""


def configure_pynetdicom() -> None:
    """Call this before using pynetdicom. Its settings are global, so importing pleura must not change them."""
    # Despite its name, `_config` is pynetdicom's documented configuration.
    _config.LOG_HANDLER_LEVEL = "none"
    _config.VALIDATORS["UI"] = lambda _: (True, "")  # Real archives hold UIDs that are too long.


def server_context(tls: ServerTls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(tls.certificate, tls.key, password="")
        if tls.client_ca:
            context.load_verify_locations(tls.client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        raise SettingsError(
            f"{tls.certificate} and {tls.key} must be readable, matching PEM files without a passphrase: {error}."
        ) from None
    return context


def client_context(tls: ClientTls) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=tls.ca)
    if tls.certificate:
        context.load_cert_chain(tls.certificate, tls.key, password="")
    return context


def call(peer: HttpPeer, method: str, path: str = "", tolerate: Collection[int] = (), **options: Any) -> Response:
    """One HTTP request. Raises `Unavailable` or `Rejected` unless its status is a success, or in `tolerate`.

    It goes to the peer that was named and no other: no proxy from the environment, and no redirect. The peer's
    `timeout_s` limits the whole exchange.
    """
    with Watchdog(peer.timeout_s) as watchdog:
        return _request(peer, watchdog, method, path, tolerate, **options)


def json_object(response: Response) -> dict[str, Any]:
    """Return the content of the response if it is a JSON object, or else an empty one."""
    try:
        answer = response.json()
    except JSONDecodeError:
        return {}
    return answer if isinstance(answer, dict) else {}


@contextmanager
def download(
    peer: HttpPeer, path: str, headers: Mapping[str, str], tolerate: Collection[int] = ()
) -> Iterator[tuple[Response, Iterator[bytes]]]:
    """Like `call` for a GET, but yields the response and its content in chunks. Each MiB may take `timeout_s`."""

    def chunks() -> Iterator[bytes]:
        size_bytes = 0
        with _explaining_failures(peer, watchdog):
            for chunk in response.iter_content(MIB):
                if (size_bytes := size_bytes + len(chunk)) >= MIB:
                    size_bytes = 0
                    watchdog.restart()
                yield chunk

    with (
        Watchdog(peer.timeout_s) as watchdog,
        _request(peer, watchdog, "GET", path, tolerate, headers=headers, stream=True) as response,
    ):
        yield response, chunks()


def _request(
    peer: HttpPeer, watchdog: Watchdog, method: str, path: str, tolerate: Collection[int], **options: Any
) -> Response:
    url = str(peer.url).rstrip("/") + path if path else str(peer.url)
    timeout_s = (min(CONNECT_TIMEOUT_S, peer.timeout_s), None)
    with _explaining_failures(peer, watchdog), _session(peer, watchdog) as session:
        response = session.request(method, url, timeout=timeout_s, allow_redirects=False, **options)
    status = response.status_code
    if status < 300 or status in tolerate:
        return response
    response.close()
    answer = f"{_place(peer)} answered HTTP {status}"
    if status in (400, 409, 413, 415, 422):
        raise Rejected(answer)
    if status in (401, 403):
        raise NotSent(f"{answer}; check the username and password, or the token")
    if status in (404, 405):
        raise NotSent(f"{answer}; check the URL")
    raise Unavailable(f"{answer}; check the URL" if status < 400 else answer)


@contextmanager
def _explaining_failures(peer: HttpPeer, watchdog: Watchdog) -> Iterator[None]:
    place = _place(peer)
    try:
        yield
    except OSError as error:
        if watchdog.expired:
            raise _too_slow(place, peer.timeout_s) from None
        if isinstance(error, SSLError):
            raise Unavailable(f"TLS with {place} failed ({_root_cause(error)}); check the certificates") from None
        what = "broke off its answer" if isinstance(error, ChunkedEncodingError) else "can't be reached"
        # requests allows no retries, so urllib3 raises this only if it could not connect.
        never_connected = isinstance(error.__context__, MaxRetryError)
        raise (NotSent if never_connected else Unavailable)(f"{place} {what} ({_root_cause(error)})") from None
    if watchdog.expired:  # An answer of no stated length looks complete when its connection is shut down.
        raise _too_slow(place, peer.timeout_s)


def _place(peer: HttpPeer) -> str:
    return f"{peer.url.host}:{peer.url.port}"  # A webhook's path may be its secret.


def _too_slow(place: str, timeout_s: float) -> Unavailable:
    return Unavailable(f"{place} took more than {timeout_s:g} s; if it is only slow, raise its timeout_s")


class _WatchedAdapter(HTTPAdapter):
    """Hands each connection to a watchdog, since requests has no time limit for a whole exchange."""

    def __init__(self, watchdog: Watchdog) -> None:
        super().__init__()
        self._watchdog = watchdog

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*arguments, **options)
        watch = self._watchdog.watch

        class WatchedConnection(pool.ConnectionCls):
            def connect(self) -> None:
                super().connect()
                watch(self.sock)
                self.timeout = None  # urllib3 would allow an upload only as long as it allows for connecting.
                self.sock.settimeout(None)

        pool.ConnectionCls = WatchedConnection
        return pool


def _session(peer: HttpPeer, watchdog: Watchdog) -> Session:
    session = Session()
    session.mount(f"{peer.url.scheme}://", _WatchedAdapter(watchdog))
    session.trust_env = False
    if peer.username:
        password = peer.password.get_secret_value() if peer.password else ""
        session.auth = HTTPBasicAuth(peer.username.encode(), password.encode())
    if peer.token:
        session.headers["Authorization"] = f"Bearer {peer.token.get_secret_value()}"
    if peer.tls and peer.tls.ca:
        session.verify = str(peer.tls.ca)
    if peer.tls and peer.tls.certificate:
        session.cert = (str(peer.tls.certificate), str(peer.tls.key or peer.tls.certificate))
    return session


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return getattr(error, "strerror", None) or type(error).__name__


@contextmanager
def connect(peer: SocketPeer) -> Iterator[socket.socket]:
    """Yield a TCP connection, with TLS if the peer has it. The peer's `timeout_s` limits the whole exchange."""
    place = f"{peer.host}:{peer.port}"
    with Watchdog(peer.timeout_s) as watchdog, ExitStack() as stack:
        try:
            address, timeout_s = (peer.host, peer.port), min(CONNECT_TIMEOUT_S, peer.timeout_s)
            connection = stack.enter_context(socket.create_connection(address, timeout_s))
            watchdog.watch(connection)
            if peer.tls:
                context = client_context(peer.tls)
                connection = stack.enter_context(context.wrap_socket(connection, server_hostname=peer.host))
        except ssl.SSLError as error:
            raise NotSent(f"TLS with {place} failed ({_root_cause(error)}); check the certificates") from None
        except OSError as error:
            raise NotSent(f"{place} can't be reached ({_root_cause(error)})") from None
        connection.settimeout(None)
        try:
            yield connection
        except OSError as error:
            if watchdog.expired:
                raise _too_slow(place, peer.timeout_s) from None
            raise Unavailable(f"{place} gave no answer ({_root_cause(error)})") from None


@contextmanager
def associate(
    peer: DicomPeer, calling: str, contexts: list[PresentationContext], progress: Callable[[], object] = lambda: None
) -> Iterator[Association]:
    """Raises `Unavailable`, or `Rejected` if the peer takes none of the contexts.

    The peer's `timeout_s` limits the whole association. It starts again when a further response is awaited, and when
    the value of `progress()` changes.
    """
    place = f"{peer.ae_title} at {peer.host}:{peer.port}"
    with Watchdog(peer.timeout_s) as watchdog:
        association = _establish(peer, place, calling, contexts, watchdog)
        responses = _Responses(association, watchdog, progress, poll_s=min(1, peer.timeout_s / 4))
        association.dimse.get_msg = responses.take  # type: ignore[method-assign]
        try:
            yield association
        finally:
            association.release()
            if responses.timed_out:
                raise _too_slow(place, peer.timeout_s)


def _establish(
    peer: DicomPeer, place: str, calling: str, contexts: list[PresentationContext], watchdog: Watchdog
) -> Association:
    configure_pynetdicom()
    entity = AE(calling)
    entity.implementation_class_uid, entity.implementation_version_name = IMPLEMENTATION_UID, IMPLEMENTATION_VERSION
    entity.connection_timeout = min(CONNECT_TIMEOUT_S, peer.timeout_s)
    entity.acse_timeout, entity.network_timeout = peer.timeout_s, None
    answers: set[type] = set()

    def tune(event: evt.Event) -> None:
        connection: Any = event.assoc.dul.socket.socket  # type: ignore[union-attr]
        watchdog.watch(connection)
        tune_socket(connection, peer.timeout_s)

    try:
        association = entity.associate(
            peer.host,
            peer.port,
            contexts,
            ae_title=peer.ae_title,
            tls_args=(client_context(peer.tls), peer.host) if peer.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, tune), (evt.EVT_PDU_RECV, lambda event: answers.add(type(event.pdu)))],
        )
    except OSError as error:
        raise NotSent(f"{place} can't be reached ({_root_cause(error)})") from None
    if A_ASSOCIATE_RJ in answers:  # pynetdicom takes a very prompt rejection for a failure to connect.
        raise NotSent(f"{place} rejected the association; make the AE title {calling} known there")
    if not association.is_established:
        if association.rejected_contexts and not association.accepted_contexts:
            raise Rejected(f"{place} does not accept this SOP class")
        raise NotSent(f"{place} can't be reached" + (", or TLS with it failed" if peer.tls else ""))
    return association


class _Responses:
    """Takes the place of pynetdicom's wait for a message, whose time-out can't be extended."""

    def __init__(
        self, association: Association, watchdog: Watchdog, progress: Callable[[], object], poll_s: float
    ) -> None:
        self._messages = association.dimse.msg_queue
        self._watchdog, self._progress, self._poll_s = watchdog, progress, poll_s
        self._is_first = True
        self.timed_out = False

    def take(self, block: bool = False) -> Any:
        # Only pynetdicom's reactor polls, and we serve no request through it. On a busy machine it can wake late, and
        # would then take a response and drop it.
        if not block:
            return None, None
        if not self._is_first:
            self._watchdog.restart()
        self._is_first = False
        context_id, message = self._wait()
        self.timed_out = message is None and self._watchdog.expired
        return context_id, message

    def _wait(self) -> Any:
        seen = None
        while not self._watchdog.expired:
            with suppress(queue.Empty):
                return self._messages.get(timeout=self._poll_s)
            if (latest := self._progress()) != seen:
                seen = latest
                self._watchdog.restart()
        return None, None


def echo(peer: DicomPeer, calling: str) -> None:
    with associate(peer, calling, [build_context(VERIFICATION)]) as association:
        if association.send_c_echo().get("Status") != 0:
            raise Unavailable(f"{peer.ae_title} does not answer C-ECHO")


def tune_socket(connection: socket.socket, timeout_s: float) -> None:
    """Or one end would wait for ever inside a PDU, and 40 ms for each small one."""
    connection.settimeout(timeout_s)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
