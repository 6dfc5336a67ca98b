from importlib.metadata import version

from typer.testing import CliRunner

from pleura.cli import app


def test_the_version_is_shown_without_a_command():
    done = CliRunner().invoke(app, ["--version"])
    assert (done.exit_code, done.stdout) == (0, f"pleura {version('pleura')}\n")
