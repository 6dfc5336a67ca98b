"""Single sign-on in Chromium, against npm's oidc-provider. It is on `localhost`, and so another site than the node."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect
from pydantic import ValidationError
from sqlalchemy import select

from pleura.node.connections import Unavailable
from pleura.node.settings.http import Http, Oidc
from pleura.node.storage.tables import Event
from pleura.node.web.oidc import Provider, name_in, role_in
from tests.browser import open_page
from tests.node.harness import chest
from tests.node.web.served import USERS, WITH_SECRET, served
from tests.programs import free_port, oidc_provider

CLIENT = {"client_id": "pleura", "client_secret": "what the two share"}
OIDC = CLIENT | {"roles_claim": "realm.roles", "roles": {"reader": ["radiology"], "monitor": ["it"]}}
ACCOUNTS = {
    "anna": {"name": "Anna Öberg", "realm": {"roles": ["it", "radiology"]}},
    "ben": {"name": "Ben", "realm": {"roles": "it"}},
    "cook": {"name": "Cook", "realm": {"roles": ["kitchen", "operator"]}},
}


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    url = f"http://127.0.0.1:{(port := free_port())}"
    with (
        oidc_provider(CLIENT | {"redirect_uris": [f"{url}/sign-in/callback"]}, ACCOUNTS) as issuer,
        served(
            tmp_path_factory.mktemp("node"), http={"port": port, "url": url, "oidc": OIDC | {"issuer": issuer}}
        ) as node,
    ):
        node.send(chest(PatientName="Doe^Jane")[:1])
        yield node


@pytest.fixture
def page(browser):
    with open_page(browser) as page:
        yield page


def sign_in(page, account, button="Go on"):
    page.get_by_role("link", name="Use single sign-on").click()
    page.locator("[name=account]").fill(account)
    page.get_by_role("button", name=button).click()


def test_a_claim_gives_the_name_and_the_role_and_the_next_person_is_asked_anew(node, page):
    page.goto(f"{node.url}/jobs/1")
    expect(page.get_by_label("Password")).to_have_count(0)
    sign_in(page, "anna")
    expect(page.get_by_role("heading", level=1)).to_have_text("Doe Jane")
    trail = node.database.column(select(Event).filter_by(actor="Anna Öberg@127.0.0.1").order_by(Event.id))
    assert [(each.kind, each.detail) for each in trail] == [
        ("signed in", "as reader, by single sign-on of anna"),
        ("viewed", ""),
    ]

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, "ben")
    page.wait_for_url("**/health")
    expect(page.locator(".user")).to_have_text("Ben")


@pytest.mark.parametrize(("button", "words"), [("Go on", "no role here in realm.roles"), ("Cancel", "access_denied")])
def test_someone_without_a_role_or_who_cancels_is_told_and_gets_no_session(node, page, button, words):
    page.goto(node.url)
    sign_in(page, "cook", button)
    expect(page.locator("main").get_by_role("alert")).to_contain_text(words)
    assert page.request.get(f"{node.url}/docs").status == 401


def test_the_providers_answer_is_good_only_once_and_only_in_the_browser_that_asked(node, page):
    page.goto(node.url)
    with page.expect_request("**/sign-in/callback?*") as callback:
        sign_in(page, "anna")
    page.wait_for_url(f"{node.url}/")
    answer = node.get(callback.value.url.removeprefix(node.url))
    assert (answer.status_code, "another browser" in answer.text) == (403, True)
    assert page.goto(callback.value.url).status == 403


def test_with_single_sign_on_nothing_is_open_to_the_machine(node):
    assert node.get("/metrics", headers=WITH_SECRET).status_code == 401


def test_a_provider_that_is_down_is_reported_and_passwords_are_still_offered(node, serve):
    oidc = OIDC | {"issuer": f"http://127.0.0.1:{free_port()}"}
    answer = serve(http={"url": node.url, "oidc": oidc, "users": USERS}).get("/sign-in/provider")
    assert (answer.status_code, "no usable answer" in answer.text, 'name="password"' in answer.text) == (
        502,
        True,
        True,
    )
    with ThreadPoolExecutor() as pool:  # Playwright holds this thread's event loop.
        assert "gives its keys" in pool.submit(Provider(node.settings.http.oidc).check).result()
        with pytest.raises(Unavailable, match="ConnectError"):
            pool.submit(Provider(Oidc(**oidc)).check).result()


def test_claims_of_any_shape_give_a_plain_name_and_a_listed_role_or_none():
    settings = Oidc(**OIDC | {"issuer": "https://localhost", "roles_claim": "https://a.example/roles"})
    values = ["it", ["radiology", "it"], "radio", ["IT"], {"it": 1}, [["it"]], None]
    roles = [role_in({"https://a.example/roles": each}, settings) for each in values]
    assert roles == ["monitor", "reader", *[None] * 5]
    assert [name_in({"name": each}, settings) for each in (" A\n\x00B ", " ", ["A"])] == ["A B", None, None]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"url": None}, "oidc needs http.url"),
        ({"url": "https://localhost/pleura"}, "give only a scheme"),
        ({"host": "0.0.0.0"}, "set http.tls"),
        ({"oidc": OIDC | {"issuer": "http://localhost.example"}}, "https URL"),
    ],
)
def test_settings_that_would_fail_or_leak_are_refused(changes, words):
    with pytest.raises(ValidationError, match=words):
        Http.model_validate({"url": "https://localhost", "oidc": OIDC | {"issuer": "https://localhost"}} | changes)
