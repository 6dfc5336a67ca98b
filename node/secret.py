"""The node's secret, which stands in for a password while the node has no users, and the link that carries it."""

import re
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from pleura.node.settings import Settings, SettingsError

SECRET_FILE, LINK_FILE = "secret", "link"


def ensure_secret(settings: Settings) -> str:
    """Return the stored secret. Make a new one if it is missing or damaged, or if others could have read it."""
    path = settings.data_dir / SECRET_FILE
    with suppress(FileNotFoundError):
        stored = path.read_bytes().strip()
        if re.fullmatch(rb"[0-9a-f]{64}", stored) and not path.stat().st_mode & 0o077:
            return stored.decode()
    _write_privately(path, secret := secrets.token_hex(32))
    return secret


def link_to(settings: Settings, page: str = "/") -> str:
    """Return a link to a page. The secret is in the link's fragment, which a browser sends to no server or log."""
    if settings.http.has_users:
        return settings.http.address + page
    return f"{settings.http.address}/sign-in{f'?next={page}' * (page != '/')}#{ensure_secret(settings)}"


def store_link(settings: Settings) -> None:
    """Keep the link for `pleura link`, whose own settings may lack the port that the node was started with."""
    _write_privately(settings.data_dir / LINK_FILE, link_to(settings))


def stored_link(settings: Settings) -> str:
    try:
        return (settings.data_dir / LINK_FILE).read_text().strip()
    except FileNotFoundError:
        raise SettingsError(
            f"No node has run in {settings.data_dir}; start `pleura serve`, or give its --config or --data-dir."
        ) from None
    except PermissionError:
        raise SettingsError(f"Only the user who runs the node in {settings.data_dir} may read its link.") from None


def _write_privately(path: Path, line: str) -> None:
    """A temporary file is its owner's alone from its first moment."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix=".", delete=False) as file:
        print(line, file=file)
    Path(file.name).replace(path)
