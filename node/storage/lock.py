"""The locks on a data directory. They hold between processes and between threads, and end with their process."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager

from pleura.node.durable import make_folder
from pleura.node.settings import Settings, SettingsError


@contextmanager
def locked_data_dir(settings: Settings) -> Iterator[None]:
    """Let only one `pleura serve` or `pleura restore` use the data directory at a time."""
    make_folder(settings.data_dir)
    with (settings.data_dir / "serve.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(
                f"A `pleura serve` or `pleura restore` is using {settings.data_dir}; stop it first."
            ) from None
        yield


@contextmanager
def locked_spool(settings: Settings) -> Iterator[None]:
    """Wait for the right to index and delete images, so that none joins a series while its folder is deleted."""
    with (settings.data_dir / "spool.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
