"""A `SteppedNode` with its HTTP side running."""

from contextlib import contextmanager

import requests

from pleura.node.secret import SECRET_FILE
from pleura.node.web.app import make_app
from pleura.node.web.server import WebServer
from tests.node.harness import SteppedNode
from tests.programs import free_port

PASSWORDS = {role: f"the password of the {role}" for role in ("sender", "monitor", "viewer", "reader", "operator")}
USERS = {role: {"password": password, "role": role} for role, password in PASSWORDS.items()}
SECRET = "5ec2e7" * 10 + "0123"
WITH_SECRET = {"Authorization": f"Bearer {SECRET}"}


class Served(SteppedNode):
    """Without users, `request` and this folder's `page` give the secret. With users, pass `auth` or call `sign_in`."""

    def __init__(self, folder, http=(), **settings):
        super().__init__(folder, http={"port": free_port(), **dict(http)}, **settings)
        self.url, self.troubles = f"http://127.0.0.1:{self.settings.http.port}", []
        (self.settings.data_dir / SECRET_FILE).touch(0o600)
        (self.settings.data_dir / SECRET_FILE).write_text(SECRET)
        self.app = make_app(self.settings, self.spool, self.database, lambda: self.troubles)

    def sign_in(self, page, user=None):
        """Give the page a session: a user's, or else one by the secret."""
        password = self.settings.http.users[user].password.get_secret_value() if user else SECRET
        page.context.set_extra_http_headers({})
        form = {"user": user or "", "password": password}
        assert page.request.post(f"{self.url}/sign-in", form=form, max_redirects=0).status == 303

    def request(self, method, path, headers=(), **options):
        headers = ({} if self.settings.http.has_users else WITH_SECRET) | dict(headers)
        return requests.request(method, self.url + path, headers=headers, timeout=180, **options)

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def post(self, path, **options):
        return self.request("POST", path, **options)


@contextmanager
def served(folder, **settings):
    node = Served(folder, **settings)
    server = WebServer(node.settings.http, node.app)
    server.start()
    try:
        yield node
    finally:
        server.stop(deadline=0)
