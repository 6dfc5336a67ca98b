"""Forwarding the audit trail to a real rsyslog, with mutual TLS."""

import socket
from concurrent.futures import ThreadPoolExecutor
from xml.etree.ElementTree import fromstring

import pytest
from sqlalchemy import select

from pleura.node.audit import outbox
from pleura.node.audit.syslog import SyslogForwarder
from pleura.node.connections import server_context
from pleura.node.jobs.erasure import erase
from pleura.node.probes import Prober, peer_checks
from pleura.node.settings.server import ServerTls
from pleura.node.storage.tables import AuditMessage, Event
from tests.node.harness import chest
from tests.node.web.served import SECRET, served
from tests.programs import free_port, rsyslog, wait_for

HOSTILE = 'P<&">é'


@pytest.fixture
def node(tmp_path, keys):
    tls = {"ca": keys / "authority.pem", "certificate": keys / "client.pem", "key": keys / "client.key"}
    with served(tmp_path / "data", syslog={"host": "127.0.0.1", "port": free_port(), "tls": tls}) as node:
        record(node, "backed up", "before forwarding was set")
        activate(node, "PLEURA@here")
        yield node


@pytest.fixture
def log(tmp_path):
    (tmp_path / "audit.log").touch()
    return tmp_path / "audit.log"


def activate(node, source):
    with node.database.write() as session:
        outbox.activate(session, source)


def record(node, kind, detail=""):
    with node.database.write() as session:
        session.add(Event(kind=kind, detail=detail, actor="root"))


def forward(node):
    """Each call is a new forwarder, as after a restart. Return the health of the forwarding."""
    activate(node, "PLEURA@here")
    forwarder = SyslogForwarder(node.settings.syslog, node.database)
    while forwarder.step() == 0:
        pass
    return node.get("/api/health").json()["syslog"]


def received(log, count):
    wait_for(lambda: log.read_text().count("\n") >= count)
    lines = [line.partition("\ufeff") for line in log.read_text().splitlines()]
    assert {header for header, _, _ in lines} == {"85 pleura DICOM+RFC3881 "}
    return [fromstring(xml.encode()) for _, _, xml in lines]


def gist(message):
    what, who = message.find("EventIdentification"), message.find("ActiveParticipant")
    codes = [each.get("csd-code") for each in (what.find("EventID"), what.find("EventTypeCode"), *who)]
    objects = [each.get("ParticipantObjectID") for each in message.iter("ParticipantObjectIdentification")]
    return " ".join(
        [what.get("EventActionCode"), what.get("EventOutcomeIndicator"), *codes, who.get("UserID"), *objects]
    )


def test_each_entry_arrives_as_the_dicom_message_of_its_kind(node, keys, log):
    node.send(chest(StudyInstanceUID="1.2.1", PatientID=HOSTILE, PatientName="Doe^Jane")[:1])
    node.send(chest(StudyInstanceUID="1.2.2", PatientID="P2")[:1])
    node.post("/sign-in", data={"password": "wrong"})
    cookies = node.post("/sign-in", data={"password": SECRET}, allow_redirects=False).cookies
    node.get("/api/jobs")
    node.get("/api/jobs.csv")
    node.post("/sign-out", cookies=cookies)
    with node.database.write() as session:
        session.add(Event(job_id=2, kind="withdrawn", detail="𠮷\n\x07" * 9000, actor="root"))
    with rsyslog(node.settings.syslog.port, keys, log):
        forward(node)
        messages = received(log, 9)
    assert list(map(gist, messages)) == [
        'C 0 110104 sent 110153 SCANNER 1.2.1 P<&">é',
        "C 0 110104 sent 110153 SCANNER 1.2.2 P2",
        "E 4 110114 110122 unknown",
        "E 0 110114 110122 anonymous",
        'R 0 110103 listed anonymous 1.2.1 P<&">é',
        "R 0 110103 listed anonymous 1.2.2 P2",
        "E 0 exported exported anonymous",
        "E 0 110114 110123 anonymous",
        "U 0 110103 withdrawn root 1.2.2 P2",
    ]
    assert messages[0].find("ActiveParticipant").get("NetworkAccessPointID") == "10.0.0.1"
    assert "Jane" not in log.read_text()


def test_a_delivery_is_a_transfer_from_the_node_to_its_destination(node):
    node.run(chest(StudyInstanceUID="1.2.1", PatientID="P1"))
    with node.database.write() as session:
        outbox.fill(session)
    _, *deliveries = map(fromstring, node.database.column(select(AuditMessage.xml).order_by(AuditMessage.id)))
    assert list(map(gist, deliveries)) == ["R 0 110104 delivered 110153 PLEURA@here 1.2.1 P1"] * 4
    receiver = deliveries[0].findall("ActiveParticipant")[1]
    assert (receiver.get("UserID"), receiver[0].get("csd-code")) == ("default folder", "110152")


def test_an_outage_and_a_refused_certificate_show_on_health_and_lose_nothing(node, keys, log):
    port = node.settings.syslog.port
    record(node, "backed up", "first")
    health = forward(node)
    assert (health["pending"], "can't be reached" in health["error"]) == (1, True)
    assert "The audit trail can&#39;t be forwarded" in node.get("/health").text
    assert "pleura_audit_messages_pending 1.0" in node.get("/metrics").text

    record(node, "backed up", "second")
    with rsyslog(port, keys, log, permitted_peer="another"):
        assert forward(node)["pending"] == 2
        Prober(peer_checks(node.settings)[-1], node.database).step()
        assert node.get("/api/health").json()["syslog"]["failing_since"]

    with rsyslog(port, keys, log):
        Prober(peer_checks(node.settings)[-1], node.database).step()
        forward(node)
        record(node, "backed up", "third")
        health = forward(node)
        messages = received(log, 3)
    assert [each.findtext(".//EventOutcomeDescription") for each in messages] == ["first", "second", "third"]
    assert (health["pending"], health["error"], bool(health["last_sent_at"])) == (0, "", True)


def test_an_erasure_during_an_outage_loses_no_message_and_later_entries_follow(node, keys, log):
    node.send(chest(StudyInstanceUID="1.2.1", PatientID="P1")[:1])
    node.get("/api/jobs/1")
    erase(node.settings, node.database, node.spool, 1, "study", "root")
    record(node, "restored")
    with rsyslog(node.settings.syslog.port, keys, log):
        forward(node)
        messages = received(log, 4)
    assert list(map(gist, messages))[1:] == [
        "R 0 110103 viewed anonymous 1.2.1 P1",
        "D 0 110105 erased root 1.2.1 P1",
        "E 0 restored restored root",
    ]


def test_a_server_that_the_authority_does_not_vouch_for_gets_nothing(node, keys, log):
    server = node.settings.syslog.model_copy(update={"host": "localhost"})
    record(node, "backed up")
    with rsyslog(server.port, keys, log):
        assert SyslogForwarder(server, node.database).step() > 0
    assert "check the certificates" in node.get("/api/health").json()["syslog"]["error"]
    assert log.read_text() == ""


def test_a_server_that_hangs_after_the_handshake_has_taken_nothing(node, keys):
    server = node.settings.syslog.model_copy(update={"timeout_s": 1.5})
    context = server_context(ServerTls(certificate=keys / "node.pem", key=keys / "node.key"))
    record(node, "backed up")
    with socket.create_server(("127.0.0.1", server.port)) as listening, ThreadPoolExecutor() as pool:
        accepted = pool.submit(lambda: context.wrap_socket(listening.accept()[0], server_side=True))
        SyslogForwarder(server, node.database).step()
        accepted.result().close()
    health = node.get("/api/health").json()["syslog"]
    assert (health["pending"], bool(health["error"])) == (1, True)
