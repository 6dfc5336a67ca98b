"""Opens the SQLite or PostgreSQL database, and gives sessions for reading and writing it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, Connection, Select, create_engine, event, func, make_url, select, text
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DatabaseError
from sqlalchemy.orm import Session

from pleura.node.settings import Settings, SettingsError
from pleura.node.storage import sqlite_files

T = TypeVar("T")

MIGRATIONS = Path(__file__).with_name("migrations")
WRITE_LOCK = int.from_bytes(b"pleura")
SQLITE_FILE = "pleura.db"
POSTGRESQL_DAMAGE = ("XX001", "XX002")
"""The SQLSTATEs data_corrupted and index_corrupted."""
AFTER_DAMAGE = (
    "check the disk, stop the node, and run `pleura restore BACKUP --replace`; "
    "or, without a backup, move the file away, and the images in the spool get jobs again"
)


def database_url(settings: Settings) -> URL:
    if not settings.database_url:
        return URL.create("sqlite", database=str(settings.data_dir / SQLITE_FILE))
    if settings.database_url.get_secret_value().count("@") > 1:  # The password's end would be shown as the host.
        raise SettingsError("Setting database_url: write an @ in the user or the password as %40.")
    try:
        url = make_url(settings.database_url.get_secret_value())
    except (ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgres", "postgresql"):
        raise SettingsError("Setting database_url: give postgresql://USER:PASSWORD@HOST/NAME, or nothing for SQLite.")
    return url.set(drivername="postgresql+psycopg")


def reports_damage(error: BaseException | None) -> bool:
    """Whether this error from the database's driver means that stored data is damaged."""
    return error is not None and (
        sqlite_files.means_damage(error) or getattr(error, "sqlstate", "") in POSTGRESQL_DAMAGE
    )


class Database:
    def __init__(self, settings: Settings, *, create: bool = False) -> None:
        """Open the database, and migrate it if an earlier release wrote it."""
        self.url = database_url(settings)
        self.is_sqlite = self.url.get_backend_name() == "sqlite"
        self.file = settings.data_dir / SQLITE_FILE
        """Where the database is, if it is SQLite."""
        self.was_empty = self._met_damage = False
        if self.is_sqlite:
            _prepare_file(settings, self.file, create)
            self._inode = self.file.stat().st_ino
        self.engine = create_engine(
            self.url,
            hide_parameters=True,
            pool_pre_ping=not self.is_sqlite,
            max_overflow=-1,
            connect_args={"timeout": 60} if self.is_sqlite else {"connect_timeout": 10},
        )
        if self.is_sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)
        event.listen(self.engine, "handle_error", self._note_damage)
        try:
            self._migrate()
        except DatabaseError as error:
            cause = str(error.orig).splitlines()[0]
            remedy = "check the disk and the file's owner" if self.is_sqlite else "check the server and database_url"
            if self.is_sqlite and self._met_damage:
                remedy = AFTER_DAMAGE
            raise SettingsError(f"The database {self.url.set(query={})} can't be opened ({cause}); {remedy}.") from None

    def read(self) -> Session:
        return Session(self.engine)

    def column(self, query: Select[T]) -> Sequence[T]:
        with self.read() as session:
            return session.scalars(query).all()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Open a transaction that excludes all other writers. Writes are few and short, so one lock is enough."""
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            if self.is_sqlite:
                session.execute(text("BEGIN IMMEDIATE"))
            else:
                # A machine that drops off the network must not keep the lock.
                timeout = func.set_config("idle_in_transaction_session_timeout", "60s", True)
                session.execute(select(timeout, func.pg_advisory_xact_lock(WRITE_LOCK)))
            yield session

    @contextmanager
    def snapshot(self) -> Iterator[Connection]:
        """Open a connection whose queries all see the database as it was at one moment. It blocks no writer."""
        with self.engine.connect() as connection:
            connection.execute(text("BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
            yield connection

    def check(self) -> None:
        """Read the whole of an SQLite database, and raise `SettingsError` if any of it is damaged."""
        if self.is_sqlite and sqlite_files.is_damaged(self.file):
            raise SettingsError(f"The database {self.file} is damaged; {AFTER_DAMAGE}.")

    def trouble(self) -> str | None:
        """Return what is known to be wrong with the database, without reading it."""
        if self.is_sqlite and not (self.file.exists() and self.file.stat().st_ino == self._inode):
            return "the database's file was deleted or replaced, so the node must be restarted"
        return "the database is damaged" if self._met_damage else None

    def close(self) -> None:
        self.engine.dispose()

    def _note_damage(self, context: ExceptionContext) -> None:
        self._met_damage |= reports_damage(context.original_exception)

    def _migrate(self) -> None:
        known = [script.revision for script in ScriptDirectory(str(MIGRATIONS)).walk_revisions()]
        with self.engine.connect() as connection:
            found = MigrationContext.configure(connection).get_current_revision()
        self.was_empty = not found
        if found and found not in known:
            raise SettingsError(f"The database has format {found}, from a later pleura; upgrade this one.")
        if found != known[0]:
            with self.write() as session:
                config = Config(attributes={"connection": session.connection()})
                config.set_main_option("script_location", "pleura.node.storage:migrations")
                command.upgrade(config, "head")


def _prepare_file(settings: Settings, path: Path, create: bool) -> None:
    if path.exists() and path.stat().st_size:
        return
    if create:
        path.touch(0o600)
    elif settings.spool_dir.exists():
        raise SettingsError(
            f"The database {path} is missing or empty, although the spool is there; run `pleura restore BACKUP`, "
            "or start `pleura serve`, which gives the images in the spool jobs again."
        )
    else:
        raise SettingsError(f"No node has run in {path.parent}; give the --config or --data-dir of `pleura serve`.")


def _configure_sqlite(connection: Any, _: Any) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        connection.execute(f"PRAGMA {pragma}")
