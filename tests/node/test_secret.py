import pytest
from typer.testing import CliRunner

from pleura.cli import app
from pleura.node.secret import LINK_FILE, SECRET_FILE, ensure_secret, store_link
from tests.node.harness import make_settings


def link(folder, *flags):
    return CliRunner().invoke(app, ["link", "--data-dir", str(folder), *flags])


def test_the_command_prints_the_link_that_the_node_stored_for_its_owner_alone(tmp_path):
    assert "start `pleura serve`" in link(tmp_path).stderr
    store_link(settings := make_settings(tmp_path, http={"port": 8123}))
    assert link(tmp_path).stdout == f"http://127.0.0.1:8123/sign-in#{ensure_secret(settings)}\n"
    assert link(tmp_path, "--secret").stdout == (tmp_path / SECRET_FILE).read_text()
    assert {path.name: path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {
        SECRET_FILE: 0o600,
        LINK_FILE: 0o600,
    }

    store_link(make_settings(tmp_path, http={"users": {"anna": {"password": "long enough, surely"}}}))
    assert (link(tmp_path).stdout, link(tmp_path, "--secret").exit_code) == ("http://127.0.0.1:8080/\n", 1)


@pytest.mark.parametrize("harm", [lambda path: path.chmod(0o640), lambda path: path.write_bytes(b"")])
def test_a_secret_is_kept_unless_it_is_exposed_or_damaged(tmp_path, harm):
    first = ensure_secret(settings := make_settings(tmp_path))
    assert ensure_secret(settings) == first
    harm(tmp_path / SECRET_FILE)
    assert len({first, ensure_secret(settings), ""}) == 3
    assert (tmp_path / SECRET_FILE).stat().st_mode & 0o777 == 0o600
