"""Mutual TLS on both protocols, with pleura at both ends and with DCMTK as the sender."""

import socket

import pytest

from pleura.node.connections import NotSent, Unavailable, server_context
from pleura.node.delivery.payload import Payload
from pleura.node.delivery.senders import sender_for
from pleura.node.intake.spool import Spool
from pleura.node.settings.peers import DicomDestination, DicomwebDestination, Hl7Destination
from pleura.node.settings.server import ServerTls
from pleura.node.storage.database import Database
from pleura.node.synthetic import save_images
from pleura.node.web.app import make_app
from pleura.node.web.server import WebServer
from tests.node.delivery import reports
from tests.node.delivery.receivers import MllpServer
from tests.node.harness import chest, listening, make_settings
from tests.programs import free_port, storescu


def identity(keys, name):
    return {"certificate": keys / f"{name}.pem", "key": keys / f"{name}.key"}


@pytest.fixture(scope="module")
def node(tmp_path_factory, keys):
    tls = identity(keys, "node") | {"client_ca": keys / "authority.pem"}
    settings = make_settings(
        tmp_path_factory.mktemp("node"), dicom={"tls": tls}, http={"port": free_port(), "tls": tls}
    )
    spool = Spool.prepare(settings)
    web = WebServer(settings.http, make_app(settings, spool, Database(settings, create=True), list))
    web.start()
    with listening(settings, spool):
        yield settings, spool
    web.stop(deadline=0)


@pytest.fixture(params=["dicom", "dicomweb"])
def send(request, node, tmp_path):
    settings, _ = node
    payload = Payload("1.2", "1", save_images(chest()[:1], tmp_path)[0])

    def send(tls, host="127.0.0.1"):
        if request.param == "dicom":
            peer = DicomDestination(host=host, port=settings.dicom.port, ae_title="PLEURA", tls=tls)
        else:
            peer = DicomwebDestination(url=f"https://{host}:{settings.http.port}/dicom-web", tls=tls)
        sender_for(peer, "CLIENT").send(payload)

    return send


def test_ends_that_trust_each_other_get_through(node, keys, send):
    before = len(node[1].arrivals())
    send({"ca": keys / "authority.pem", **identity(keys, "client")})
    assert len(node[1].arrivals()) == before + 1


@pytest.mark.parametrize(
    ("authority", "client", "host"),
    [
        ("stranger", "client", "127.0.0.1"),
        ("authority", "stranger", "127.0.0.1"),
        ("authority", None, "127.0.0.1"),
        ("authority", "client", "localhost"),
    ],
    ids=["unknown server", "unknown client", "no client certificate", "another host's certificate"],
)
def test_nothing_is_sent_or_taken_without_trust(node, keys, send, authority, client, host):
    before = node[1].arrivals()
    with pytest.raises(Unavailable):
        send({"ca": keys / f"{authority}.pem", **(identity(keys, client) if client else {})}, host)
    assert node[1].arrivals() == before


def test_dcmtk_gets_in_with_tls_past_a_silent_client_and_not_without(node, keys, tmp_path):
    port, paths = node[0].dicom.port, save_images(chest()[:1], tmp_path)
    tls = ["+tls", keys / "client.key", keys / "client.pem", "+cf", keys / "authority.pem"]
    with socket.create_connection(("127.0.0.1", port)):
        assert storescu(port, paths, *tls).returncode == 0
    assert storescu(port, paths).returncode != 0


def test_hl7_goes_over_mutual_tls_and_to_no_stranger(keys):
    tls = ServerTls(**identity(keys, "node"), client_ca=keys / "authority.pem")
    with MllpServer(server_context(tls)) as ris:

        def send_report(authority):
            peer = Hl7Destination(**ris.settings, tls={"ca": keys / f"{authority}.pem", **identity(keys, "client")})
            sender_for(peer, "CLIENT").send(reports.payload())

        with pytest.raises(NotSent, match="check the certificates"):
            send_report("stranger")
        send_report("authority")
    assert ris.statuses() == "F"
