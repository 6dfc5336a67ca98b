import socket
from contextlib import ExitStack

import pytest
import requests

from pleura.node.intake.spool import Spool
from pleura.node.jobs.database import Database
from pleura.node.private_orthanc import free_port
from pleura.node.web.app import make_app
from pleura.node.web.server import WebServer
from tests.node.bench import chest, encoded, make_settings

PASSWORD = "a long enough password"


@pytest.fixture
def serve(tmp_path):
    """Starts the HTTP side, and returns its URL and its spool."""
    with ExitStack() as running:

        def start(http=(), troubles=list, **given):
            settings = make_settings(tmp_path, http={"port": free_port(), **dict(http)}, **given)
            spool = Spool.prepare(settings)
            server = WebServer(settings.http, make_app(settings, spool, Database(settings, create=True), troubles))
            server.start()
            running.callback(server.stop, deadline=0)
            return f"http://127.0.0.1:{settings.http.port}", spool

        yield start


def stow(url, parts, ending=b"--edge--\r\n", headers=(), **options):
    body = b"".join(b"--edge\r\nContent-Type: application/dicom\r\n\r\n" + encoded(part) + b"\r\n" for part in parts)
    headers = {"Content-Type": 'multipart/related; type="application/dicom"; boundary="edge"', **dict(headers)}
    return requests.post(f"{url}/dicom-web/studies", body + ending, headers=headers, timeout=60, **options)


def listed(response, sequence, tag):
    return [item[tag]["Value"][0] for item in response.json()[sequence]["Value"]]


def test_stow_names_what_is_durable_and_what_was_not_taken(serve):
    url, spool = serve()
    images = chest()[:2]
    response = stow(url, [images[0], b"not DICOM", images[1]])
    assert (response.status_code, listed(response, "00081198", "00081197")) == (202, [0xC000])
    assert listed(response, "00081199", "00081155") == [image.SOPInstanceUID for image in images]
    assert [arrival.path.read_bytes() for arrival in spool.arrivals()] == list(map(encoded, images))


@pytest.mark.parametrize(
    ("limits", "status", "reason"), [({"min_free_gb": 1e9}, 503, 0xA700), ({"max_object_mb": 0.001}, 409, 0xC000)]
)
def test_stow_keeps_to_the_limits(serve, limits, status, reason):
    url, spool = serve(spool=limits)
    response = stow(url, chest()[:1])
    assert (response.status_code, listed(response, "00081198", "00081197")) == (status, [reason])
    assert spool.arrivals() == list((spool.root / "drafts").iterdir()) == []


def test_a_body_that_breaks_off_or_is_not_multipart_is_not_acknowledged(serve):
    url, spool = serve()
    assert stow(url, chest()[:1], ending=b"").status_code == 400
    assert stow(url, chest()[:1], headers={"Content-Type": "application/dicom"}).status_code == 415
    assert spool.arrivals() == []


def test_with_users_only_health_is_open(serve):
    url, spool = serve(http={"users": {"pacs": {"password": PASSWORD}}})
    image = chest()[:1]
    wrong = [None, ("pacs", "wrong"), ("other", PASSWORD)]
    assert [stow(url, image, auth=auth).status_code for auth in wrong] == [401] * 3
    assert stow(url, image, auth=("pacs", PASSWORD)).status_code == 200
    assert stow(url, image, headers={"Authorization": f"Bearer {PASSWORD}"}).status_code == 200
    assert [arrival.sender for arrival in spool.arrivals()] == ["pacs@127.0.0.1"] * 2
    assert requests.get(f"{url}/healthz").status_code == 200


@pytest.mark.parametrize("header", [{"Origin": "https://elsewhere.example"}, {"Host": "elsewhere.example"}])
def test_a_page_from_elsewhere_cant_use_the_node(serve, header):
    url, spool = serve()
    assert (stow(url, chest()[:1], headers=header).status_code, spool.arrivals()) == (403, [])


def test_health_names_the_trouble(serve):
    url, _ = serve(troubles=lambda: ["no worker is ready"])
    response = requests.get(f"{url}/healthz")
    assert (response.status_code, response.json()["troubles"]) == (503, ["no worker is ready"])


def test_a_silent_connection_is_closed(serve):
    url, _ = serve(http={"idle_timeout_s": 1})
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as connection:
        assert connection.recv(1) == b""


def test_a_connection_that_falls_silent_after_its_answer_is_closed(serve):
    url, _ = serve(http={"idle_timeout_s": 2})
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=30) as connection:
        connection.sendall(b"POST /dicom-web/studies HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n")
        answer = connection.makefile("rb")
        assert b" 415 " in answer.readline()
        connection.sendall(b"x")
        assert answer.read().endswith(b"}")
