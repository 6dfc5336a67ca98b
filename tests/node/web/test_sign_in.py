"""Signing in and out: by the node's link and by password, in Chromium and by plain HTTP."""

import os
import re
import subprocess

import pytest
import requests
from playwright.sync_api import expect
from sqlalchemy import select

from pleura.node.secret import link_to
from pleura.node.storage.tables import Event
from pleura.node.web import sessions, throttle
from tests.browser import open_page
from tests.node.harness import chest
from tests.node.web.served import PASSWORDS, SECRET, USERS, served
from tests.programs import program


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with served(tmp_path_factory.mktemp("node"), http={"users": USERS}) as node:
        node.send(chest(PatientName="Doe^Jane")[:1])
        yield node


@pytest.fixture
def page(browser):
    """A page that gives no secret by itself."""
    with open_page(browser) as page:
        yield page


@pytest.fixture
def clock(monkeypatch):
    """`clock[0]` is the sessions' time, in seconds."""
    monkeypatch.setattr(sessions, "time", lambda: moment[0])
    return (moment := [0])


def signed_in(node, role, wanted="/"):
    form = {"user": role, "password": PASSWORDS[role]}
    return node.post("/sign-in", params={"next": wanted}, data=form, allow_redirects=False)


def test_the_link_signs_in_and_its_secret_reaches_no_url_or_cookie(serve, page):
    node, urls = serve(), []
    node.send(chest(PatientName="Doe^Jane")[:1])
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{node.url}/jobs/1")
    expect(page.locator("main")).to_contain_text("Run pleura link")
    page.goto("about:blank")
    page.goto(link_to(node.settings, "/jobs/1"), wait_until="commit")
    expect(page.get_by_role("heading", level=1)).to_have_text("Doe Jane")
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert SECRET not in " ".join([*urls, page.url, cookie["name"], cookie["value"]])


def test_a_person_signs_in_and_out_and_an_expired_page_leaves_the_screen(node, page, clock, monkeypatch):
    def sign_in(password):
        page.get_by_label("User").fill("Viewer")
        page.get_by_label("Password").fill(password)
        page.get_by_role("button", name="Sign in").click()

    monkeypatch.setattr(throttle, "PAUSE_S", 0)
    page.goto(f"{node.url}/jobs/1")
    sign_in("my password, in the wrong field")
    expect(page.locator("main").get_by_role("alert")).to_have_text("The user or the password is wrong.")
    sign_in(PASSWORDS["viewer"])
    expect(page.get_by_role("heading", level=1)).to_have_text("Doe Jane")

    clock[0] += 59 * 60
    with page.expect_response(lambda answer: "pleura-background" in answer.request.headers and answer.ok):
        pass
    clock[0] += 2 * 60
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")

    sign_in(PASSWORDS["viewer"])
    page.wait_for_url("**/jobs/1")
    copied = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    assert node.get("/api/jobs", cookies=copied).ok
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("status")).to_have_text("You have signed out.")
    assert node.get("/api/jobs", cookies=copied).status_code == 401
    trail = select(Event.kind).filter_by(actor="viewer@127.0.0.1").where(Event.kind.contains("sign")).order_by(Event.id)
    assert node.database.column(trail) == ["failed to sign in", "signed in", "signed in", "signed out"]


def test_a_refresh_that_overtakes_signing_out_leads_to_the_same_page(node, page):
    node.sign_in(page, "viewer")
    page.goto(f"{node.url}/jobs/1")
    page.evaluate("addEventListener('submit', (e) => (e.preventDefault(), fetch('/sign-out', { method: 'POST' })))")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("status")).to_have_text("You have signed out.")


def test_a_session_in_use_still_ends_after_twelve_hours(node, clock):
    cookies, hours_in = signed_in(node, "monitor").cookies, []
    for clock[0] in range(1800, 13 * 3600, 1800):
        hours_in += [clock[0] / 3600] * node.get("/docs", cookies=cookies).ok
    assert max(hours_in) == 11.5


@pytest.mark.parametrize(("role", "home"), [("sender", "/docs"), ("monitor", "/health"), ("viewer", "/")])
def test_each_role_lands_on_a_page_that_it_may_see_and_gets_no_link_to_another(node, role, home):
    answer = signed_in(node, role)
    assert answer.headers["Location"] == home
    as_browser = {"cookies": answer.cookies, "headers": {"Accept": "text/html"}}
    assert node.get("/", **as_browser).url == node.url + home
    pages = node.get(home, **as_browser).text + node.get("/jobs/9", **as_browser).text
    assert all(node.get(link, **as_browser).ok for link in set(re.findall(r'<a [^>]*href="(/[^"]*)"', pages)))


def test_signing_in_leads_on_only_to_a_page_of_this_node(node):
    wanted = ["/jobs/1", "/?state=failed", "//localhost:1/", "http://localhost:1/", "/\\localhost", "/api/jobs.csv"]
    assert [signed_in(node, "viewer", each).headers["Location"] for each in wanted] == [*wanted[:2], *"////"]


def test_another_port_of_this_host_can_neither_use_a_session_nor_begin_or_end_one(node):
    cookies = signed_in(node, "operator").cookies
    for path in ("/api/jobs/1/retry", "/sign-out", "/sign-in"):
        for headers in ({"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}):
            assert "another site" in node.post(path, cookies=cookies, headers=headers).json()["detail"]
    assert node.get("/api/jobs", cookies=cookies).ok


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_session_serves_only_the_account_of_this_machine_that_began_it(serve, host):
    url = serve(http={"host": host}).settings.http.address

    def curl(account, path, *options):
        command = [program("curl"), "--silent", "--include", "--noproxy", "*", url + path, *options]
        return subprocess.check_output(command, user=account, text=True)

    for owner, other in (("nobody", "root"), ("root", "nobody")):
        cookie = re.search("set-cookie: (.*?);", curl(owner, "/sign-in", "--data", f"password={SECRET}"))[1]
        assert [curl(each, "/api/jobs", "--cookie", cookie).split()[1] for each in (other, owner)] == ["401", "200"]


def test_behind_a_proxy_the_cookie_is_for_https_only_and_the_trail_has_the_clients_address(serve):
    node = serve(http={"users": USERS, "url": "https://localhost", "proxies": ["127.0.0.1"]})
    form, headers = {"user": "viewer", "password": PASSWORDS["viewer"]}, {"X-Forwarded-For": "10.0.0.7"}
    cookies = node.post("/sign-in", data=form, headers=headers, allow_redirects=False).cookies
    assert {(cookie.secure, cookie.name[:7]) for cookie in cookies} == {(True, "__Host-")}
    assert node.database.column(select(Event.actor)) == ["viewer@10.0.0.7"]


def test_a_guesser_at_the_same_address_holds_up_neither_a_session_a_known_browser_nor_a_long_password(serve):
    node = serve(http={"users": USERS | {"script": {"password": "x" * 32, "role": "viewer"}}})
    with requests.Session() as browser:
        browser.cookies.update(signed_in(node, "viewer").cookies)
        node.app._authenticator._throttle._waiting["loopback"] = throttle.MAX_WAITING

        def status(role):
            form = {"user": role, "password": PASSWORDS[role]}
            return browser.post(f"{node.url}/sign-in", form, allow_redirects=False).status_code

        assert browser.get(f"{node.url}/api/jobs").ok
        assert (status("viewer"), status("operator")) == (303, 429)
    assert [node.get("/api/jobs", auth=("script", letter * 32)).status_code for letter in "xy"] == [200, 429]
