import re

import pytest
import requests
from pydantic import ValidationError

from pleura.node.settings.http import Http
from pleura.node.web import throttle
from tests.node.harness import chest, encoded
from tests.node.web.served import PASSWORDS, SECRET, USERS, WITH_SECRET, served

PAGES = [("GET", "/"), ("POST", "/"), ("GET", "/jobs/1"), ("GET", "/health"), ("GET", "/docs")]


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with served(tmp_path_factory.mktemp("node"), http={"users": USERS}) as node:
        node.send(chest()[:1])
        yield node


@pytest.fixture(scope="module")
def routes(node):
    """All but /healthz, so that a new one is tested too."""
    paths = node.get("/openapi.json", auth=login("sender")).json()["paths"]
    api = [(method.upper(), re.sub(r"\{\w+\}", "1", path)) for path in paths for method in paths[path]]
    return [route for route in (*api, *PAGES) if route[1] != "/healthz"]


def login(role):
    return role, PASSWORDS[role]


def test_without_the_right_password_only_health_and_assets_are_open(node, routes, monkeypatch):
    monkeypatch.setattr(throttle, "PAUSE_S", 0)
    assert {node.request(*route).status_code for route in routes} == {401}
    wrong = [("viewer", "wrong"), ("other", PASSWORDS["viewer"]), ("operator", PASSWORDS["viewer"])]
    assert [node.get("/", auth=auth).status_code for auth in wrong] == [401] * 3
    assert [node.get(path).status_code for path in ("/healthz", "/static/base.css")] == [200, 200]


def test_each_role_gets_its_own_routes_and_no_others(node, routes):
    def allowed(role):
        return {path for method, path in routes if node.request(method, path, auth=login(role)).status_code != 403}

    sending, reading = {"/api/uploads", "/dicom-web/studies"}, allowed("viewer")
    assert allowed("sender") == sending | {"/docs"}
    assert allowed("monitor") == {"/metrics", "/api/health", "/api/quality", "/health", "/docs"}
    assert allowed("operator") == {path for _, path in routes}
    assert "/api/audit" not in reading
    assert {path for method, path in routes if method != "GET"} & reading == {"/", "/api/jobs", "/api/jobs.csv"}


def test_the_openapi_document_states_the_roles_that_each_route_lets_in(node):
    for path, methods in node.get("/openapi.json", auth=login("sender")).json()["paths"].items():
        for method, operation in methods.items():
            answers = {role: node.request(method, re.sub(r"\{\w+\}", "1", path), auth=login(role)) for role in USERS}
            stated = operation["x-roles"] if path != "/healthz" else USERS
            assert {role for role, answer in answers.items() if answer.status_code != 403} == set(stated), path


def test_a_bearer_token_stands_for_its_user(node):
    node.post("/api/uploads", data=encoded(chest()[0]), headers={"Authorization": f"Bearer {PASSWORDS['sender']}"})
    assert [arrival.sender for arrival in node.spool.arrivals()] == ["sender@127.0.0.1"]


def test_a_page_from_elsewhere_may_link_to_a_page_and_do_no_more(node, routes):
    def allowed(headers):
        answers = {route: node.request(*route, auth=login("operator"), headers=headers) for route in routes}
        return {route for route, answer in answers.items() if answer.status_code != 403}

    assert allowed({"Origin": "http://127.0.0.1:1"}) == allowed({"Origin": "null"}) == set()
    assert allowed({"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "script"}) == set()
    assert allowed({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}) == set(PAGES) - {("POST", "/")}


def test_no_answer_may_be_kept_framed_or_read_from_elsewhere(node):
    for path, auth in (("/", login("viewer")), ("/api/jobs.csv", login("viewer")), ("/", None)):
        headers = node.get(path, auth=auth).headers
        assert (headers["Cache-Control"], headers["Cross-Origin-Resource-Policy"]) == ("no-store", "same-origin")
        assert re.fullmatch(
            r"default-src 'none';( [a-z-]+ '(self|none)';)+ frame-ancestors 'none'", headers["Content-Security-Policy"]
        )


def test_a_long_form_is_not_read(node):
    assert node.post("/api/jobs", data={"search": "x" * 20_000}, auth=login("viewer")).status_code == 413


def test_without_users_only_sending_images_and_the_metrics_need_no_secret(serve, routes):
    node = serve()
    answers = {path: requests.request(method, node.url + path, timeout=180) for method, path in routes}
    open_to_all = {path for path, answer in answers.items() if answer.status_code != 401}
    assert open_to_all == {"/api/uploads", "/dicom-web/studies", "/metrics"}
    assert "pleura link --secret" in answers["/api/jobs"].json()["detail"]
    assert requests.get(f"{node.url}/api/jobs", auth=("", SECRET), timeout=180).ok


def test_with_users_the_secret_opens_nothing(node, monkeypatch):
    monkeypatch.setattr(throttle, "PAUSE_S", 0)
    assert node.get("/api/jobs", headers=WITH_SECRET).status_code == 401


def test_two_users_may_not_share_a_password():
    with pytest.raises(ValidationError, match="operator and pacs have the same password") as refusal:
        Http.model_validate({"users": USERS | {"pacs": {"password": PASSWORDS["operator"]}}})
    assert PASSWORDS["operator"] not in str(refusal.value)


def test_without_users_only_this_machine_under_its_own_name_is_answered(serve):
    node = serve()
    headers = [{"Host": "localhost:1"}, {"Host": "elsewhere.example"}, {"Host": "["}, {"X-Forwarded-For": "10.0.0.1"}]
    assert [node.get("/", headers=each).status_code for each in headers] == [200, 403, 403, 403]


def test_patients_cross_the_network_in_the_clear_only_when_told_to():
    everywhere = {"host": "0.0.0.0", "users": {"pacs": {"password": PASSWORDS["sender"]}}}
    assert Http.model_validate(everywhere).users["pacs"].role == "sender"
    for role in ("viewer", "reader", "operator"):
        with pytest.raises(ValidationError, match=r"set http\.tls"):
            Http.model_validate(everywhere | {"users": {"anna": {"password": PASSWORDS["viewer"], "role": role}}})
    assert Http.model_validate(everywhere | {"users": USERS, "unencrypted": True}).users


def test_a_study_without_the_field_that_the_viewer_needs_has_no_link():
    http = Http(viewer_url="http://a/?accession={accession}")
    links = [http.viewer_link(accession=accession, study_uid="") for accession in ("A1", "")]
    assert links == ["http://a/?accession=A1", None]


@pytest.mark.parametrize("url", ["javascript:{study_uid}", "http://{accession}/", "http://a/{study}", "http://a/"])
def test_a_viewer_url_must_lead_to_a_study_on_a_named_host(url):
    with pytest.raises(ValidationError, match="after its host"):
        Http(viewer_url=url)
