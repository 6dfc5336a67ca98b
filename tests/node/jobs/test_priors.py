"""Fetching a new study's prior, from a real Orthanc by both protocols."""

import pytest
from sqlalchemy import select, update

from pleura.node.intake.archives import MoveArchive
from pleura.node.jobs import actions, fetching
from pleura.node.jobs.erasure import erase
from pleura.node.jobs.priors import PriorFinder
from pleura.node.jobs.retention import delete_expired
from pleura.node.settings.peers import DicomArchive
from pleura.node.storage.tables import Fetch, Study, now
from tests.node.harness import SteppedNode, chest, encoded, listening
from tests.node.jobs.test_comparisons import LARGE, NEW_WEIGHTS, settle
from tests.node.peers import http_server
from tests.programs import Orthanc, free_port

NODE_PORT = free_port()
PATIENT = {"PatientID": "A-17", "PatientName": "Müller^Zoë", "PatientSex": "F", "SpecificCharacterSet": "ISO_IR 192"}
PRIOR = chest(StudyDate="20200301", StudyDescription="CT Thorax/Abdomen", **PATIENT)
NO_CHEST = chest(StudyDate="20200401", StudyDescription="", **PATIENT)[:1]
NOT_WANTED = [
    {"StudyDate": "20200201"},
    {"StudyDate": "20200501", "StudyDescription": "CT HEAD"},
    {"StudyDate": "20200502", "Modality": "MR"},
    {"StudyDate": "20200503", "PatientSex": "M"},
    {"StudyDate": "20200504", "PatientName": "Other^Person"},
    {"StudyDate": "29990101"},
    {"StudyDate": "20200505", "PatientID": "Ä-17"},
]


@pytest.fixture(scope="module")
def archives(tmp_path_factory):
    known = {"pleura": ["PLEURA", "127.0.0.1", NODE_PORT]}
    with Orthanc(tmp_path_factory.mktemp("orthanc"), dicom=True, DicomModalities=known) as orthanc:
        for image in [*PRIOR, *NO_CHEST, *(chest(**PATIENT | each)[0] for each in NOT_WANTED)]:
            orthanc.request("POST", "/instances", data=encoded(image))
        yield {
            "web": {"kind": "dicomweb", "url": f"{orthanc.url}/dicom-web"},
            "move": {"kind": "dicom", "host": "127.0.0.1", "port": orthanc.dicom_port, "ae_title": "ORTHANC"},
        }


@pytest.fixture(autouse=True)
def any_disk(monkeypatch):
    monkeypatch.setattr(fetching, "ROOM_FOR_LIVE_WORK_BYTES", 0)


def look(node):
    """Let the next search come due, and analyse what it fetches. Return whether another search is planned."""
    with node.database.write() as session:
        session.execute(update(Study).where(Study.prior_search_at > now()).values(prior_search_at=now()))
    PriorFinder(node.settings, node.database).step()
    with listening(node.settings, node.spool):
        fetching.Fetcher(node.settings, node.database, node.spool).step()
    node.send([])
    fetching.close(node.database, fetching.retrieved(node.database))
    node.run()
    return any(node.database.column(select(Study.prior_search_at)))


@pytest.mark.parametrize("protocol", ["web", "move"])
def test_the_latest_earlier_chest_ct_is_fetched_after_the_alert_and_compared(tmp_path, archives, protocol):
    node = SteppedNode(tmp_path, archives={"pacs": archives[protocol]}, dicom={"port": NODE_PORT})
    (new,) = node.run(chest(LARGE, **PATIENT))
    assert (new["state"], new["alerts"][0]["rule"], node.database.column(select(Fetch))) == ("done", "large", [])
    assert [look(node) for _ in range(3)] == [True, True, False]
    assert node.database.column(select(Fetch.study_uid).order_by(Fetch.id)) == [
        each[0].StudyInstanceUID for each in (NO_CHEST, PRIOR)
    ]
    result = settle(node)[-1]["result"]
    assert (result["edition"], result["prior_study_date"], result["left"]["effusion_change"]) == (
        2,
        "2020-03-01",
        "increased",
    )
    assert {path.parts[-3] for path in node.delivered()} == {new["study_uid"]}


@pytest.fixture
def with_fetched_prior(tmp_path, archives):
    """A node whose job 3 is the prior that it fetched for job 1, with a webhook and a reporting system."""
    with http_server(lambda request: request.reply(204)) as url:
        others = {"ward": {"kind": "webhook", "url": url}, "ris": {"kind": "fhir", "url": url}}
        node = SteppedNode(tmp_path, archives={"pacs": archives["web"]}, destinations=others, dicom={"port": NODE_PORT})
        node.run(chest(LARGE, **PATIENT))
        look(node), look(node)
        yield node


@pytest.mark.parametrize("how", ["routed", "sent by an operator"])
def test_a_fetched_prior_reaches_no_destination_until_somebody_asks(with_fetched_prior, how):
    node = with_fetched_prior
    node.ask(actions.run_again, 3)
    _, no_chest, first, again = node.run()
    assert [job["deliveries"] for job in (no_chest, first, again)] == [[], [], []]
    assert (again["state"], "to no destination" in again["comparison_note"]) == ("done", True)
    if how == "routed":
        node.send(PRIOR)
    else:
        node.ask(lambda session, job, actor: actions.send(session, job, ["ris"], actor), again["id"])
    assert "preliminary report" in [each["item"] for each in node.jobs()[-1]["deliveries"]]


def test_an_erased_study_is_not_fetched_as_a_prior_again(with_fetched_prior):
    node = with_fetched_prior
    erase(node.settings, node.database, node.spool, 3, "study", "tester")
    look(node)
    assert "20200301" not in [job["study_date"] for job in node.jobs()]


def test_c_find_takes_a_patient_id_that_is_not_ascii(archives):
    archive = MoveArchive(DicomArchive(**archives["move"]), "PLEURA")
    assert [each["StudyDate"] for each in archive.search("STUDY", {"PatientID": "Ä-17"}).matches] == ["20200505"]


def test_a_prior_by_other_weights_is_fetched_to_be_measured_again(tmp_path, archives):
    node = SteppedNode(tmp_path, archives={"pacs": archives["web"]}, dicom={"port": NODE_PORT})
    node.run(PRIOR + NO_CHEST, quiet_s=61)
    at_once = node.settings.model_copy(
        update={"spool": node.settings.spool.model_copy(update={"keep_images_hours": 0})}
    )
    delete_expired(node.database, node.spool, at_once)
    node.segmenter.versions = NEW_WEIGHTS
    assert node.run(chest(LARGE, **PATIENT))[-1]["result"]["prior_method"] == "different"
    assert not look(node)
    results = [job["result"] for job in settle(node) if job["result"]]
    assert [(each["edition"], each["prior_method"]) for each in results] == [
        (1, None),
        (1, "different"),
        (2, "measured_again"),
    ]


def test_an_old_study_searches_for_nothing_and_an_archive_that_fails_is_asked_again(tmp_path):
    with http_server(lambda request: request.reply(503)) as url:
        node = SteppedNode(tmp_path, archives={"pacs": {"kind": "dicomweb", "url": url}})
        node.run(PRIOR)
        assert node.database.column(select(Study.prior_search_at)) == [None]
        node.run(chest(LARGE, **PATIENT))
        assert [look(node), look(node)] == [True, True]
    (delay,) = [each["detail"] for each in node.jobs()[1]["timeline"] if each["what"] == "prior delayed"]
    assert delay.startswith("pacs can't be searched")
