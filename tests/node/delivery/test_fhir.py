"""The transaction, in a FHIR server that validates it first, and signing in to a server."""

import base64
import json
from dataclasses import replace
from urllib.parse import parse_qs

import pytest

from pleura.node.connections import NotSent, Rejected, Unavailable
from pleura.node.delivery.reports.bundle import encode_bundle
from pleura.node.delivery.senders import sender_for
from pleura.node.jobs import actions
from pleura.node.jobs.owed import Message
from pleura.node.settings.peers import FhirDestination
from tests.node.delivery.receivers import fhir_server
from tests.node.delivery.reports import accept, payload, report, take_back
from tests.node.harness import SteppedNode, chest
from tests.node.peers import http_server

SYSTEM = "urn:oid:1.2.3"
STORED = json.dumps({"type": "transaction-response", "entry": [{"response": {"status": "200"}}]}).encode()


@pytest.fixture(scope="module")
def ask():
    with fhir_server() as ask:
        yield ask


@pytest.fixture(scope="module")
def settings(ask):
    def relay(request):
        status, answer = ask("POST", "/", json.loads(request.body))
        request.reply(status, json.dumps(answer).encode())

    with http_server(relay) as url:
        yield {"kind": "fhir", "url": url, "patient_id_system": SYSTEM}


def register(ask, patient_id):
    patient = {"resourceType": "Patient", "identifier": [{"system": SYSTEM, "value": patient_id}]}
    return ask("POST", "/Patient", patient)[1]


def stored(ask, kind, patient_id):
    found = [each["resource"] for each in ask("GET", f"/{kind}?_count=1000")[1].get("entry", [])]
    return [each for each in found if each["subject"]["identifier"]["value"] == patient_id]


def by_code(observations):
    return {each["code"]["coding"][0]["code"]: each for each in observations}


def sender(**settings):
    return sender_for(FhirDestination(**settings), "PLEURA")


def test_one_report_is_updated_in_place_however_often_it_is_sent_and_the_patient_is_left_alone(tmp_path, ask, settings):
    patient = register(ask, "life")
    node = SteppedNode(tmp_path, destinations={"ehr": settings})
    (job,) = node.run(chest(PatientID="life", AccessionNumber="A100"))
    (first,), observations = stored(ask, "DiagnosticReport", "life"), stored(ask, "Observation", "life")
    assert first["imagingStudy"][0]["identifier"]["value"] == f"urn:oid:{job['study_uid']}"
    assert first["basedOn"][0]["identifier"]["value"] == "A100"
    impression, *notes = first["conclusion"].splitlines()
    assert (impression, notes[-1]) == (job["result"]["impression"], "Research use only. Not a medical device.")
    assert {each["reference"] for each in first["result"]} == {f"Observation/{each['id']}" for each in observations}
    volume = by_code(observations)["L.effusion_ml"]["valueQuantity"]
    assert (volume["value"], volume["code"]) == (round(job["result"]["left"]["effusion_ml"]), "mL")

    def resend(session, job, actor):
        actions.send(session, job, ["ehr"], actor, resend=True)

    steps = [(resend, 1), (accept, 1), (actions.run_again, 1), (accept, 2), (take_back, 2)]
    statuses = ["preliminary", "final", "preliminary", "corrected", "entered-in-error"]
    for step, status in zip(steps, statuses, strict=True):
        node.ask(*step)
        node.run()
        resources = stored(ask, "DiagnosticReport", "life") + stored(ask, "Observation", "life")
        assert {(each["id"], each["status"]) for each in resources} == {
            (each["id"], status) for each in [first, *observations]
        }
    assert "valueQuantity" not in json.dumps(resources)
    # This server leaves a reference that is a search as it came, so the test makes the search.
    assert [each["resource"] for each in ask("GET", f"/{first['subject']['reference']}")[1]["entry"]] == [patient]


def test_bounds_and_unassessed_sides_are_marked_and_a_finding_that_is_gone_is_retracted(ask, settings):
    given = {"patient_id": "kinds", "report_id": "kinds", "impression": '<b>"Ü"</b> 山', "reader": "Dr Ray"}
    sender(**settings).send(payload(**given))
    numbers = report().measurements
    gas = tuple(replace(each, value=None) for each in numbers if "pneumothorax" in each.code.value)
    others = tuple(each for each in numbers if "pneumothorax" not in each.code.value)
    sender(**settings).send(payload(**given, measurements=others, retracted=gas))
    found = by_code(stored(ask, "Observation", "kinds"))
    assert ask("GET", "/Patient?identifier=kinds")[1]["total"] == 0
    assert (found["L.effusion_ml"]["valueQuantity"]["comparator"], "valueQuantity" in found["R.effusion_ml"]) == (
        ">=",
        False,
    )
    assert by_code(found["L.effusion_ml"]["component"])["L.effusion_depth_mm"]["valueQuantity"]["value"] == 41
    assert [found[code]["status"] for code in ("L.effusion_ml", "L.pneumothorax_ml")] == ["final", "entered-in-error"]
    assert found["19005-8"]["valueString"] == given["impression"]


@pytest.mark.parametrize("fault", [{"status": "signed"}, {"dataAbsentReason": {"text": "and a value too"}}])
def test_the_validators_would_notice_a_wrong_code_or_a_broken_invariant(ask, settings, fault):
    bundle = json.loads(encode_bundle(report(), FhirDestination(url=settings["url"])))
    assert ask("POST", "/", bundle)[0] == 200
    bundle["entry"][1]["resource"] |= fault
    assert ask("POST", "/", bundle)[0] == 400


def test_an_id_from_another_issuer_is_not_looked_up_and_a_comma_joins_no_two_ids(ask, settings):
    sender(**settings, issuer="NORTH").send(payload(patient_id="77", patient_issuer="EAST", report_id="east"))
    (found,) = stored(ask, "DiagnosticReport", "77")
    assert found["subject"] == {"type": "Patient", "identifier": {"value": "77", "assigner": {"display": "EAST"}}}
    bundle = json.loads(encode_bundle(report(patient_id="1,77&a=b"), FhirDestination(**settings)))
    search = bundle["entry"][0]["resource"]["subject"]["reference"].removeprefix("Patient?")
    assert parse_qs(search) == {"identifier": [f"{SYSTEM}|1\\,77&a=b"]}


@pytest.mark.parametrize(
    ("status", "body", "failure"),
    [
        (422, b'{"issue": [{"code": "not-found", "diagnostics": "Doe"}]}', Rejected),
        (412, b"", Rejected),
        (409, b"", NotSent),
        (404, b"", NotSent),
        (504, b"", Unavailable),
        (200, b"<html>Sign in</html>", Unavailable),
        (200, STORED.replace(b"200", b"400"), Unavailable),
    ],
)
def test_only_a_whole_transaction_counts(status, body, failure):
    with http_server(lambda request: request.reply(status, body)) as url, pytest.raises(failure) as raised:
        sender(url=url).send(payload())
    assert (raised.type, "Doe" in str(raised.value)) == (failure, False)


@pytest.mark.parametrize("status", [404, 412])
def test_only_a_withdrawal_goes_through_when_the_server_no_longer_finds_the_patient(status):
    with http_server(lambda request: request.reply(status if b"Patient?" in request.body else 200, STORED)) as url:
        ehr = sender(url=url, patient_id_system=SYSTEM)
        ehr.send(payload(message=Message.WITHDRAWAL))
        with pytest.raises((NotSent, Rejected), match=str(status)):
            ehr.send(payload())


def test_a_token_is_kept_until_the_server_refuses_it_and_a_wrong_secret_is_tried_again():
    issued, valid = [], set()

    def serve(request):
        authorization = request.headers["Authorization"]
        if request.path != "/token":
            return request.reply(200 if authorization.removeprefix("Bearer ") in valid else 401, STORED)
        if authorization != f"Basic {base64.b64encode(b'pleura:open%3Asesame').decode()}":
            return request.reply(400, b'{"error": "invalid_client"}')
        issued.append(parse_qs(request.body.decode()))
        valid.add(token := f"token{len(issued)}")
        return request.reply(200, json.dumps({"access_token": token, "expires_in": 3600}).encode())

    with http_server(serve) as url:
        oauth = {
            "token_url": f"{url}/token",
            "client_id": "pleura",
            "client_secret": "open:sesame",
            "scope": "system/*",
        }
        signed_in = sender(url=url, oauth=oauth)
        signed_in.send(payload())
        signed_in.send(payload())
        sender(url=url, token="token1").send(payload())
        assert issued == [{"grant_type": ["client_credentials"], "scope": ["system/*"]}]
        valid.clear()
        with pytest.raises(NotSent, match="401"):
            signed_in.send(payload())
        signed_in.send(payload())
        with pytest.raises(NotSent, match="gave no token"):
            sender(url=url, oauth=oauth | {"client_secret": "wrong"}).send(payload())


def test_the_check_asks_for_the_servers_version():
    versions = [b'{"fhirVersion": "4.0.1"}', b'{"fhirVersion": "5.0.0"}']
    with http_server(lambda request: request.reply(200, versions.pop(0))) as url:
        sender(url=url).check()
        with pytest.raises(Unavailable, match="not that of a FHIR R4 server"):
            sender(url=url).check()
