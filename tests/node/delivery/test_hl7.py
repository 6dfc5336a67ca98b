"""The ORU message as python-hl7 reads it, and what the node makes of each answer."""

import random

import hl7
import pytest
from hl7apy.parser import parse_message
from pydantic import ValidationError

from pleura.node.connections import NotSent, Rejected, Unavailable
from pleura.node.delivery.reports.oru import OruEncoder
from pleura.node.delivery.senders import sender_for
from pleura.node.health.report import examine
from pleura.node.jobs import actions
from pleura.node.probes import Prober, peer_checks
from pleura.node.settings.peers import Hl7Destination
from tests.node.delivery.receivers import MllpServer
from tests.node.delivery.reports import accept, payload, report, take_back
from tests.node.harness import PhantomLabels, SteppedNode, chest, same_study, small_phantom
from tests.programs import free_port


@pytest.fixture
def ris():
    with MllpServer() as server:
        yield server


@pytest.fixture
def node(tmp_path, ris):
    return SteppedNode(tmp_path, destinations={"ris": ris.settings})


def send(ris, settings=(), **given):
    sender_for(Hl7Destination(**ris.settings | dict(settings)), "PLEURA").send(payload(**given))
    return ris.messages[-1]


def observations(message):
    """The type, value, flag and status of each OBX, by its code."""
    return {str(each[3][0][0]): tuple(str(each[n]) for n in (2, 5, 8, 11)) for each in message.segments("OBX")}


def hang_up(_):
    return b""


def answer(*segments):
    return lambda _: b"\x0bMSH|^~\\&|||||||ACK|1|P|2.9\r" + "\r".join(segments).encode() + b"\r\x1c\r"


def test_one_report_goes_from_preliminary_to_final_to_corrected_to_withdrawn(node, ris):
    (job,) = node.run(chest(PatientID="4711", AccessionNumber="A100", StudyDate="20240601", StudyTime="1015"))
    for request, job_id in [(accept, 1), (accept, 1), (actions.run_again, 1), (accept, 2), (take_back, 2)]:
        node.ask(request, job_id)
        node.run()
    assert (ris.statuses(), node.states()) == ("PFPCX", ["done", "withdrawn"])
    assert len({each["OBR.F3"] for each in ris.messages}) == 1
    assert len({each["MSH.F10"] for each in ris.messages}) == 5
    subjects = {(each["PID.F3.R1.C1"], each["OBR.F18"], each["OBR.F7"]) for each in ris.messages}
    assert subjects == {("4711", "A100", "20240601101500")}
    assert [b"replaces the one that was sent" in each for each in ris.blocks] == [False, False, True, True, False]
    first, *_, last = map(observations, ris.messages)
    assert first["19005-8"] == ("TX", job["result"]["impression"], "A", "P")
    assert first["L.effusion_ml"] == ("NM", str(round(job["result"]["left"]["effusion_ml"])), "", "P")
    assert (last.keys(), last["L.effusion_ml"]) == (first.keys(), ("NM", "", "", "W"))
    assert (ris.messages[1]["OBR.F32.R1.C1.S2"], b"Other" in ris.blocks[-1]) == ("Dr Ray", False)
    for block in ris.blocks:
        parse_message(block.decode()).validate()


def test_a_bound_is_not_sent_as_a_volume_nor_an_unassessed_side_as_dry(ris):
    found = observations(send(ris))
    assert found["L.effusion_ml"] == ("SN", ">=^594", "", "F")
    assert found["L.effusion_change_ml"] == ("SN", ">=^502", "", "F")
    assert found["R.effusion_ml"] == ("NM", "", "", "X")
    assert found["L.effusion_hu"] == ("NM", "-3", "", "F")
    assert max(map(len, found)) <= 20


def test_the_alert_rules_set_the_flag_but_an_old_study_is_never_critical(tmp_path, ris):
    node = SteppedNode(tmp_path, destinations={"ris": ris.settings}, alerts={"any": {"volume_ml": 100}})
    node.run(chest())
    node.run(chest(StudyDate="20200101"))
    node.segmenter = PhantomLabels([small_phantom(0.0)])
    node.run(chest(left_fluid_mm=0.0))
    assert [observations(each)["19005-8"][2] for each in ris.messages] == ["AA", "A", "N"]
    assert [b"||Alert: Left pleural effusion" in each for each in ris.blocks] == [True, False, False]


def test_a_lost_acknowledgement_and_a_refusal_are_followed_by_the_same_bytes(node, ris):
    ris.answers = [hang_up, "AR"]
    assert "gave no answer" in node.run(chest())[0]["reason"]
    node.make_due()
    assert "answered AR" in node.run()[0]["reason"]
    node.make_due()
    assert (node.run()[0]["state"], len(ris.blocks), len(set(ris.blocks))) == ("done", 3, 1)


@pytest.mark.parametrize(
    ("first_answer", "statuses"), [("AR", "PF"), ("AE", "PF"), (hang_up, "PC")], ids=["refused", "error", "unknown"]
)
def test_a_correction_is_called_one_only_where_the_original_may_have_arrived(node, ris, first_answer, statuses):
    ris.answers = [first_answer]
    node.run(chest())
    node.ask(actions.run_again, 1)
    node.analyse()
    node.publish(4)
    node.ask(accept, 2)
    node.make_due()
    node.deliver()
    assert (ris.statuses(), node.states()) == (statuses, ["replaced", "done"])
    assert ris.blocks[-1].count(b"replaces") == statuses.count("C")


def test_a_system_that_could_not_be_reached_hears_nothing_of_a_withdrawn_result(tmp_path, ris):
    SteppedNode(tmp_path, destinations={"ris": ris.settings | {"port": free_port()}}).run(chest())
    node = SteppedNode(tmp_path, destinations={"ris": ris.settings})
    node.ask(take_back, 1)
    node.make_due()
    node.deliver()
    assert ris.messages == []


def test_a_message_waits_for_the_earlier_one_about_its_study_and_for_no_other(node, ris):
    study = same_study()
    node.run(chest(PatientID="wrong", **study))
    node.ask(take_back, 1)
    ris.answers = ["AR"] * 5
    for _ in range(5):
        node.make_due()
        node.deliver()
    node.run(chest(PatientID="right", **study) + chest(PatientID="other"))
    node.make_due()
    node.deliver()
    sent = [(each["PID.F3.R1.C1"], each["OBR.F25"]) for each in ris.messages[6:]]
    assert sent == [("other", "P"), ("wrong", "X"), ("right", "P")]


@pytest.mark.parametrize(
    ("reply", "failure", "words"),
    [
        (answer("MSA|AE|m1|Doe is unknown", "ERR|||204^Doe|E"), Rejected, r"AE to message m1 \(unknown key"),
        (answer("MSA|AE|"), Rejected, "AE"),
        (answer("MSA|AR|m1"), NotSent, "AR"),
        (answer("MSA|AA|m0"), Unavailable, "another message"),
        (answer("MSA|AA"), Unavailable, "another message"),
        (answer(), Unavailable, "not an HL7 acknowledgement"),
        (lambda _: b"HTTP/1.1 400 Bad Request\r\n", Unavailable, "not an HL7 acknowledgement"),
        (lambda _: b"\x0bMSH|^~\\&\rMSA|AA|m1", Unavailable, "closed the connection"),
    ],
)
def test_only_an_acceptance_of_this_message_counts(ris, reply, failure, words):
    ris.answers = [reply, answer("MSA|CA|m1")]
    with pytest.raises(failure, match=words) as raised:
        send(ris)
    assert (raised.type, "Doe" in str(raised.value)) == (failure, False)
    send(ris)


def test_any_text_comes_back_as_it_was_and_adds_no_field():
    rng = random.Random(0)
    pieces = [*"|^~\\&aEFé山 ", "\\H\\", "\\.br\\", "\\X0D\\", "\\E\\"]
    encoder = OruEncoder(Hl7Destination(host="127.0.0.1", port=1))
    for _ in range(40):
        text = f"a{''.join(rng.choices(pieces, k=12))}z"
        given = {"patient_id": text, "accession": text, "reader": text, "impression": text, "notes": (text,)}
        message = hl7.parse(encoder.encode(report(measurements=(), **given)).decode())
        places = ["PID.F3.R1.C1", "OBR.F18", "OBR.F32.R1.C1.S2", "OBX2.F5", "NTE.F3"]
        assert ([message[place] for place in places], message["OBX2.F11"]) == ([text] * 5, "F")


@pytest.mark.parametrize(
    ("character_set", "encoding", "name", "expected"),
    [
        ("UNICODE UTF-8", "utf-8", "Yamada^Tarou=山田^太郎", "Yamada^Tarou^^^^^^A~山田^太郎^^^^^^I"),
        ("UNICODE UTF-8", "utf-8", "Doe^Jane^Q^Dr^III", "Doe^Jane^Q^III^Dr"),
        ("UNICODE UTF-8", "utf-8", "A\rOBX|1\x1c\x0bB", "A OBX\\F\\1  B"),
        ("8859/1", "latin-1", "Mu\u0308ller^Łukasz", "Müller^Lukasz"),
        ("8859/5", "iso8859-5", "Иванов", "Иванов"),
        ("ASCII", "ascii", "Иванов\uff5cÜ", "Ivanov\\F\\U"),
        ("ASCII", "ascii", "", "^^^^^^U"),
    ],
)
def test_a_name_is_written_in_the_receivers_character_set(ris, character_set, encoding, name, expected):
    ris.encoding = encoding
    message = send(ris, {"character_set": character_set}, patient_name=name, measurements=())
    assert (str(message.segment("PID")[5]), message["MSH.F18"]) == (expected, character_set)


@pytest.mark.parametrize("patient_id", ["", "Ü1"])
def test_no_report_is_sent_without_the_exact_patient_id(ris, patient_id):
    with pytest.raises(Rejected):
        send(ris, {"character_set": "ASCII"}, patient_id=patient_id)
    assert ris.messages == []


def test_a_site_names_both_ends_and_its_own_issuer(ris):
    names = {"sending_application": "AI^1.2.3^ISO", "sending_facility": "NORTH"}
    settings = names | {"receiving_application": "RIS", "receiving_facility": "SOUTH", "issuer": "NORTH"}
    message = send(ris, settings)
    assert [str(message.segment("MSH")[n]) for n in (3, 4, 5, 6)] == ["AI^1.2.3^ISO", "NORTH", "RIS", "SOUTH"]
    assert [message["PID.F3.R1.C4"], send(ris, settings, patient_issuer="EAST")["PID.F3.R1.C4"]] == ["NORTH", "EAST"]
    with pytest.raises(ValidationError, match="ASCII characters other than"):
        Hl7Destination(**ris.settings, receiving_facility="A|B")


def test_the_health_page_shows_a_check_that_sends_no_message(tmp_path, ris):
    node = SteppedNode(tmp_path, destinations={"ris": ris.settings, "gone": ris.settings | {"port": free_port()}})
    for check in peer_checks(node.settings):
        Prober(check, node.database).step()
    with node.database.read() as session:
        shown = examine(session, node.settings, node.spool, [])["destinations"]
    assert [each["name"] for each in shown if each["error"]] == ["gone"]
    assert (len(shown), ris.blocks) == (3, [])
